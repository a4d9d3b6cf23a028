import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from towpath.errors import ProjectError
from towpath.settings.loading import load_settings
from towpath.topology.topics import Topology

SECRET = "hunter2secret"
MODEL = "models:\n  m: {provider: openai, model: x, base_url: 'http://127.0.0.1:1'}\n"
SERVERS = f"redis: redis://r\nblobs: /b\nsecret: {'s' * 32}\nkafka:\n  bootstrap: k:9092\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))

WRONG_SETTINGS = [
    ("prefix: p\nmodles: {}", 2, "unknown key `modles`; did you mean `models`?"),
    ("models:\n  m:\n    provider: extractive\n    widnow: 9", 4, "did you mean `window`?"),
    ("sources:\n  s: {topic: t, form: latest}", 2, "unknown key `form`"),
    (SERVERS + "  tls:\n    cert: x", 7, "did you mean `certificate`?"),
    ("prefix: a\n\nprefix: b", 3, "`prefix` is already on line 1"),
    ("sources: {a: {topic: a}}\nsources: {b: {topic: b}}", 2, "move these entries under that one"),
    ("kafka: k:9092", 1, "as in `kafka: {bootstrap: ...}`"),
    ("sources:\n  s: {topic: t, results: out}", 2, "as in `results: {topic: ...}`"),
    ("models:\n  m: {provider: Ollama, model: x}", 2, "write `provider: openai`, with its address as `base_url`"),
    ("prefix: a\npii:\n\tnames: false", 3, "use spaces"),
    ("prefix: a\nblobs: 'open\npii: {}\n", 2, "not valid YAML"),
    ("pii:\n    names: false\n  regions: []", 3, "indentation"),
    ("prefix: a\n---\nprefix: b", 2, "second YAML document"),
    ("pii: {regions: ${R}}", 1, 'write "${NAME}" in quotes'),
    ("prefix: a\nblobs: \x07", 2, "control character"),
    (b"prefix: a\nblobs: caf\xe9", 2, "save the file as UTF-8"),
    ("- a", 1, "the file must hold keys"),
    ("\nprefix: ${UNSET}", 2, "${UNSET} is not set; export UNSET"),
    ("stages:\n  infer:\n    partitions: ${UNSET}", 3, "${UNSET} is not set"),
    ("prefix: a\nblobs: Order #1182 never came", 2, "`#` would cut this value short"),
    ("blobs: Order #1182", 1, "`#` would cut this value short"),
    ("blobs: ask in\n  the #billing channel", 2, "`#` would cut this value short"),
    ("```yaml\nprefix: a\n```", 1, "Markdown fence"),
    ("prefix: a b", 1, "letters, digits"),
    ("stages:\n  infr: {}", 2, "'infer'"),
    ("stages:\n  infer: {partitions: 0}", 2, "`stages.infer.partitions` must be greater than or equal to 1"),
    ("stages:\n  infer: {partitions: true}", 2, "must be a whole number"),
    ("pii: {regions: UK}", 1, "ISO country codes"),
    ("pii:\n  names:\u00a0false\n  regions: US", 2, "no-break space"),
    ("pii:\n\u00a0\u00a0names: false", 2, "no-break space"),
    ("delivery: {drain: soon}", 1, "such as 30s"),
    ("models:\n  m: {model: x}", 2, "`models.m.provider` is missing"),
    ("models:\n  m: {provider: openai, api_key: k}", 2, "has no `model`"),
    ("models:\n  m: {provider: openai, model: x}", 2, "export OPENAI_API_KEY"),
    ("models:\n  m: {provider: openai, model: x, base_url: 'localhost:80'}", 2, "starts with http://"),
    ("models:\n  m: {provider: extractive, window: 1024}", 2, "no room for input"),
    (MODEL + "tiers:\n  standard:\n    - m\n    - mm", 6, "unknown model `mm`; did you mean `m`?"),
    ("tools: [tool.py]", 1, "no Python file `tool.py`"),
    ("sources:\n  s:\n    topic: t\n    agent: aa", 4, "unknown agent `aa`; did you mean `a`?"),
    ("sources:\n  s: {topic: t}\n  z: {topic: t}", 3, "both read t"),
    ("sources:\n  s: {topic: t, results: {topic: t}}", 2, "which source `s` reads"),
    ("sources:\n  s: {topic: towpath.results}", 2, "which source `s` reads"),
    ("sources:\n  s: {topic: t, results: {format: json}}", 2, "avro from source `default` and json from `s`"),
    ("prefix: p\nsources:\n  s: {topic: p.infer}", 3, "Towpath uses p.infer"),
    ("sources:\n  s: {topic: t, results: {topic: towpath.dlq.x}}", 2, "Towpath uses towpath.dlq.x"),
    ("redis: redis://r", 1, "`kafka` is not"),
    (SERVERS.replace("redis: redis://r", ""), 4, "`redis` is not"),
    (SERVERS.replace("blobs: /b", ""), 4, "share `blobs`"),
    (SERVERS.replace("secret:", "#"), 4, "share a `secret`"),
    (SERVERS + "  sasl: {mechanism: plain, username: u}", 6, "needs `password`"),
    (SERVERS + "  sasl: {mechanism: oauthbearer, username: u, password: p}", 6, "needs `token_url`"),
    (SERVERS + "  tls: {ca: gone.pem}", 6, "is not there"),
    ("#" * 300_000, 1, "is over 256 KiB"),
    ("a: " + "[" * 40 + "]" * 40, 1, "levels deep"),
    ("- " * 3000, 1, "levels deep"),
    ("a: &a {<<: *a}", 1, "levels deep"),
    (BOMB, 1, "fewer aliases"),
]


@pytest.mark.parametrize(("text", "line", "expected"), WRONG_SETTINGS, ids=[row[2] for row in WRONG_SETTINGS])
def test_wrong_settings_give_one_line_with_the_place_and_the_remedy(folder, text, line, expected):
    if "models:" in str(text) and "tiers" not in text:
        text += "\ntiers: {standard: m}"
    [problem] = folder.write("towpath.yaml", text).problems()
    assert problem.startswith(f"towpath.yaml:{line}: ")
    assert expected in problem


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("", 1, "`name` is missing"),
        ("name: a\nlimits: {turn: 2}", 2, "did you mean `turns`?"),
        ("name: a\ndelegates: [b]", 2, "unknown agent `b`"),
        ("name: a\nanswer: {when_unsure: guess}", 2, "must be 'ask'"),
        ("name: a\nlimits:\n  ttl: 8d", 3, "`limits.ttl` must be less"),
        ("name: a\nprompt: support", 2, "NAME@VERSION"),
        ("name: a\nprompt: b@1", 2, "write prompts/b/1.md"),
        ("name: a\ntools: [find]", 2, "unknown tool `find`"),
        ("name: a\nknowledge: [k, k]", 2, "listed twice"),
    ],
)
def test_a_wrong_agent_gives_one_line_with_the_place_and_the_remedy(folder, text, line, expected):
    [problem] = folder.write("agents/a.yaml", text).problems()
    assert problem.startswith(f"agents/a.yaml:{line}: ")
    assert expected in problem


def test_the_problems_of_all_files_come_at_once(folder):
    folder.write("towpath.yaml", MODEL + "tiers: {standard: m}").write("tools.py", "import absent_module")
    folder.write("agents/b.yml", "name: a").write("agents/c.yaml", "name: c\nmodel: standrd")
    folder.write("agents/d.yaml", "nam: d\nauthority: total")
    problems = folder.problems()
    places = [
        "tools.py:1",
        "agents/b.yml:1",
        "agents/d.yaml:1",
        "agents/d.yaml:2",
        "agents/d.yaml:1",
        "agents/c.yaml:2",
    ]
    assert sorted(problem.split(": ")[0] for problem in problems) == sorted(places)
    assert "unknown tier `standrd`; did you mean `standard`?" in problems[-1]


@pytest.mark.parametrize(
    "text",
    [
        "secret: X",
        "secret: ${KEY}",
        "secret: [X]",
        "secret: *X",
        "secret: !X",
        "secret: !X!a b",
        "secret: 'X",
        "secret: {X}",
        "secret: a: X",
        "secret:X",
        "secret: ${KEY:-X}",
        "redis: http://u:X@host",
        "redis: redis://u:X/a@host",
        "schema_registry: {url: 'ftp://u:X@h'}",
        "schema_registry: {url: 'http://h', password: a,X}",
        "schema_registry: {url: 'http://h', password:X}",
        "models: {m: {provider: X}}",
        "models: {m: {provider: openai, model: m, api_key: 'X\u200b'}}",
    ],
)
def test_no_error_quotes_a_secret(folder, text):
    assert SECRET not in str(folder.write("towpath.yaml", text.replace("X", SECRET)).problems(KEY=SECRET))


def test_files_as_people_save_them_load_the_same(folder):
    folder.write("towpath.yaml", MODEL + "tiers: {standard: [m]}\nstages: {infer: {}}")
    plain = folder.write("agents/a.yaml", "name: a\nauthority: supervised\nknowledge: [k]").load()
    for name in ("towpath.yaml", "agents/a.yaml"):
        (folder.root / name).unlink()
    saved = "\ufeff---\n" + MODEL.replace("openai", "OpenAI") + "tiers:\n  standard: m\npii:\nstages:\n  infer:\n"
    folder.write("towpath.yml", saved.replace("\n", "\r\n")).write("agents/._a.yaml", b"\x00\x05")
    folder.write("agents/A.YML", "name: a\r\nauthority: Supervised\r\nknowledge: k\r\nlimits: {ttl: 10M, turns: }")
    assert folder.load() == plain


@pytest.mark.parametrize("rest", ["a b # a remark", "a b  #1", "'a b' #1", "a #remark", "a # 1 remark"])
def test_a_comment_that_is_plainly_one_is_left_out(tmp_path, rest):
    (tmp_path / "towpath.yaml").write_text(f"blobs: {rest}")
    assert load_settings(tmp_path).blobs in ("a", "a b")


def test_a_number_that_is_commented_out_after_another_is_no_part_of_it(tmp_path):
    (tmp_path / "towpath.yaml").write_text("stages:\n  infer:\n    partitions: 6 #12\ndelivery:\n  review_wait: 2d #7d")
    settings = load_settings(tmp_path)
    assert (settings.stages["infer"].partitions, settings.delivery.review_wait) == (6, 2 * 86400)


def test_scalars_mean_what_they_look_like(folder):
    text = "pii: {regions: [no]}\nmodels:\n  m: {provider: openai, model: 4.10, api_key: 0123}\ntiers: {standard: m}"
    loaded = folder.write("towpath.yaml", text).load().settings
    assert loaded.pii.regions == ("NO",)
    assert (loaded.models["m"].model, loaded.models["m"].key({})) == ("4.10", "0123")


def test_variables_fill_fields_of_any_type_and_are_never_parsed_as_yaml(folder):
    folder.write("towpath.yaml", "# ${COMMENT}\nblobs: /${A}/$${B}\nstages:\n  infer:\n    partitions: ${N}")
    loaded = load_settings(folder.root, {"A": "x: ${N} #", "N": "12"})
    assert (loaded.blobs, loaded.stage("infer").partitions) == ("/x: ${N} #/${B}", 12)


def test_offline_needs_no_variable_but_still_finds_mistakes(folder):
    text = (
        "models:\n  m: {provider: '${P}', model: '${M}', base_url: '${U}', window: '${W}'}\ntiers: {standard: m}\n"
        "kafka: {bootstrap: '${K}', sasl: {mechanism: '${S}'}}\nredis: ${R}\nsecret: ${S}\n"
        "schema_registry: {url: '${U}'}\nsources: {s: {topic: '${T}'}}\n"
    )
    project = folder.write("towpath.yaml", text).load(offline=True)
    assert [name for name, _ in project.models_for(project.agents["a"])] == ["m"]
    [problem] = folder.write("towpath.yaml", text + "prefx: ${P}").problems(offline=True)
    assert "did you mean `prefix`?" in problem


def test_a_tier_keeps_its_order_and_anchors_share_settings(folder):
    assert folder.load().models_for(folder.load().agents["a"])[0][1].provider == "extractive"
    text = "models:\n  m: &m {provider: openai, model: x}\n  n: {<<: *m, model: y}\ntiers: {standard: [n, m]}"
    project = folder.write("towpath.yaml", text).load(OPENAI_API_KEY="k")
    assert [model.model for _, model in project.models_for(project.agents["a"])] == ["y", "x"]


def test_every_topic_of_the_topology_is_refused_as_a_source(folder):
    for topic in Topology(folder.load().settings).topics.keys() - {"towpath.requests"}:
        assert topic in folder.write("towpath.yaml", f"sources: {{s: {{topic: {topic}}}}}").problems()[0]


def test_a_json_source_can_share_the_default_results_topic(folder):
    settings = folder.write("towpath.yaml", "sources: {s: {topic: t, format: json}}").load().settings
    assert len(set(Topology(settings).results.values())) == 1


def test_certificates_are_found_from_the_projects_folder(folder):
    folder.write("ca.pem", "").write("towpath.yaml", SERVERS + "  tls: {ca: ca.pem}")
    assert folder.load().settings.kafka.tls.ca == folder.root.resolve() / "ca.pem"


def test_a_folder_that_is_no_project_says_how_to_make_one(tmp_path):
    with pytest.raises(ProjectError, match="towpath init"):
        load_settings(tmp_path)


PIECES = [*"{}[],:-?!&*|>'\"#%@\\\n\t ", ": ", "\n  ", "<<: ", "${X}", "!!set ", "---\n", "null", "1", "a"]
PIECES += ["kafka", "tls", "models", "tiers", "sources", "results", "topic", "tools", "from"]


@settings(
    max_examples=200, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=14), offline=st.booleans())
def test_any_text_loads_or_is_refused_with_a_place(folder, pieces, offline):
    try:
        folder.write("towpath.yaml", "".join(pieces)).load(offline=offline)
    except ProjectError as error:
        assert all(line.startswith("towpath.yaml:") for line in str(error).splitlines())


def test_a_command_that_calls_no_model_needs_no_model_key(tmp_path):
    text = "models:\n  main: {provider: openai, model: m, api_key: '${KEY}', base_url: '${URL}', window: '${SIZE}'}\n"
    (tmp_path / "towpath.yaml").write_text(text)
    assert load_settings(tmp_path, {}).prefix == "towpath"
    (tmp_path / "towpath.yaml").write_text(text + "prefix: ${PREFIX}\n")
    with pytest.raises(ProjectError, match="PREFIX} is not set"):
        load_settings(tmp_path, {})


@pytest.mark.parametrize("form", ["avro", "json"])
def test_the_shared_results_topic_follows_the_default_source(tmp_path, form):
    sources = f"sources:\n  main: {{topic: towpath.requests, format: {form}}}\n  more: {{topic: more, format: text}}\n"
    (tmp_path / "towpath.yaml").write_text(sources)
    settings = load_settings(tmp_path, {})
    assert {settings.results_of(source) for source in settings.sources.values()} == {("towpath.results", form)}


def test_the_settings_file_is_found_whatever_the_case_of_its_suffix(tmp_path):
    (tmp_path / "towpath.YAML").write_text("prefix: shop\n")
    (tmp_path / "towpath.old.yaml").write_text("prefix: other\n")
    assert load_settings(tmp_path, {}).prefix == "shop"


@pytest.mark.parametrize(
    "topic", ["towpath.requests", "towpath.results", "towpath.documents.other", "towpath.knowledge"]
)
def test_a_document_source_cannot_take_a_topic_that_has_another_use(tmp_path, topic):
    (tmp_path / "towpath.yaml").write_text(f"documents:\n  wiki: {{topic: {topic}}}\n")
    with pytest.raises(ProjectError, match=r"towpath\.yaml:2: .*topic"):
        load_settings(tmp_path, {})


def test_a_team_member_needs_a_model_that_serves_its_owner(folder):
    models = "models:\n  m: {provider: extractive}\n  big: {provider: extractive, agents: b}\n"
    folder.write("towpath.yaml", models + "tiers: {standard: m, high: big}")
    [problem] = folder.write("agents/a.yaml", "name: a\nworkflow: true").problems()
    assert "no model of tier `high` serves `a`" in problem
