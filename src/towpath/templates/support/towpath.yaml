# yaml-language-server: $schema=schemas/towpath.json

# With no models, agents answer by quoting their knowledge, and need no key. To use a model, fill this in:
#
# models:
#   main:
#     provider: openai                     # or anthropic
#     model: MODEL_NAME
#     api_key: ${OPENAI_API_KEY}
#     window: 128000
#   local:
#     provider: openai                     # vLLM, Ollama and llama.cpp speak its protocol
#     model: MODEL_NAME
#     base_url: http://127.0.0.1:11434/v1
# tiers:
#   standard: [main, local]                # in order of fallback

tools: [tools.py]
