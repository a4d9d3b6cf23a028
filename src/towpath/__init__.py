"""LLM agents as a Kafka dataflow."""
