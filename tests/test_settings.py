import json
import re

import pytest

from agentq import ConfigError
from agentq.settings import Price, RateLimit, Settings
from tests.support.fleet import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def refusal(**arguments):
    with pytest.raises(ConfigError) as caught:
        Settings(**arguments)
    return str(caught.value)


def test_arguments_beat_variables_which_beat_dotenv_which_beats_the_file_which_beats_dev(folder, monkeypatch):
    def database(**arguments):
        return Settings(**arguments).redis_url[-1]

    assert database() == "0"
    (folder / ".agentq").mkdir()
    (folder / ".agentq/redis.url").write_text("redis://localhost/1\n")
    assert database() == "1"
    (folder / "agentq.toml").write_text('redis_url = "redis://localhost/2"\nconcurrency = 7')
    assert database() == "2"
    (folder / ".env").write_text("AGENTQ_REDIS_URL=redis://localhost/3")
    monkeypatch.setenv("AGENTQ_REDIS_URL", "")
    assert database() == "3"
    monkeypatch.setenv("AGENTQ_REDIS_URL", "redis://localhost/4\n")
    assert database() == database(redis_url=None) == "4"
    assert database(redis_url="redis://localhost/5") == "5"
    assert Settings().concurrency == 7


@pytest.mark.parametrize("hosts", ["a.test, b.test", "a.test b.test", '["a.test", "b.test"]'])
def test_variables_hold_tables_as_json_and_lists_as_people_write_them(folder, monkeypatch, hosts):
    (folder / ".env").write_text('AGENTQ_RATE_LIMITS={"model-4.5": {"requests_per_minute": 50}}')
    monkeypatch.setenv("AGENTQ_PRICES", '{"Model": {"input": 1, "output": 2}}')
    monkeypatch.setenv("AGENTQ_WEBHOOK_HOSTS", hosts)

    settings = Settings()

    assert settings.rate_limits == {"model-4.5": RateLimit(requests_per_minute=50)}
    assert settings.prices == {"Model": Price(input=1, output=2)}
    assert settings.webhook_hosts == ["a.test", "b.test"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("concurency = 4", "Unknown setting 'concurency' in agentq.toml. Did you mean 'concurrency'?"),
        ("lease = 4", "Did you mean 'lease_seconds'?"),
        ("lease-seconds = 4", "Did you mean 'lease_seconds'?"),
        ("AGENTQ_LOG_JSON = true", "Did you mean 'log_json'?"),
        ("zzz = 1", "Known: allowed_origins, api_token,"),
        ('api_key = "hush-hush"', "goes in ANTHROPIC_API_KEY"),
        ("[agentq]\nconcurrency = 4", "under no heading"),
        ("[rate_limits.m]\nrequest_per_minute = 4", "'rate_limits.m.request_per_minute' in agentq.toml. Did you mean"),
        ("[rate_limits.m]\ntokens_per_minute = 0", "Invalid setting 'rate_limits.m.tokens_per_minute' in agentq.toml"),
        ("[rate_limits.m]\nconcurrency = 4", "Move concurrency above the file's first [table]"),
        ("[rate_limits.m-4.5]\ntokens_per_minute = 4", 'needs quotes: [rate_limits."m-4.5"]'),
        ("[rate_limits]\ntokens_per_minute = 4", "Each model has a table of its own"),
        ("[prices.m]\ninput = 1\noutptu = 2", "Did you mean 'output'?"),
        ("[prices.m]\ninput = inf\noutput = 2", "'prices.m.input' in agentq.toml: Input should be a finite number"),
        ("concurrency = true", "give a number, not true or false"),
        ("concurrency = 0", "Invalid setting 'concurrency' in agentq.toml: Input should be greater than 0."),
        ("lease_seconds = 1e300", "less than or equal to"),
        ("lease_seconds = 1,5", "not valid TOML: Expected newline or end of document after a statement (at line 1"),
        ("namespace = \u201cshop\u201d", "in straight quotes"),
        ('namespace = "a:b"', "Invalid setting 'namespace' in agentq.toml: use up to 64 ASCII letters"),
        ("concurrency =\N{NO-BREAK SPACE}4", "no-break space"),
        ('redis_url = "redis://:hush-hush/@host"', "with the password URL-encoded"),
        ('flower_url = "javascript:alert(1)"', "such as http://localhost:5555"),
        ('webhook_secret = "hush-hush"', "openssl rand -base64 32"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_fix_and_no_secret(folder, text, words):
    (folder / "agentq.toml").write_text(text)

    assert words in refusal()
    assert "hush-hush" not in refusal()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("AGENTQ_NAMESPAC=a", "Unknown setting 'AGENTQ_NAMESPAC' in .env. Did you mean 'AGENTQ_NAMESPACE'?"),
        ("AGENTQ_LEASE_SECONDS=1,5", "Invalid setting 'AGENTQ_LEASE_SECONDS' in .env"),
        ("AGENTQ_PRICES={m: 1}", "Invalid setting 'AGENTQ_PRICES' in .env: this is not valid JSON"),
        ("set AGENTQ_NAMESPACE=a", ".env, line 3: write this as AGENTQ_NAMESPACE=value"),
        ('$env:AGENTQ_NAMESPACE = "a"', ".env, line 3: write this as AGENTQ_NAMESPACE=value"),
        ("AGENTQ_NAMESPACE: a", ".env, line 3: write this as AGENTQ_NAMESPACE=value"),
        ('"AGENTQ_NAMESPACE=a"', ".env, line 3: write this as AGENTQ_NAMESPACE=value"),
        ('ANTHROPIC_API_KEY="hush-hush', ".env, line 3: write this as ANTHROPIC_API_KEY=value"),
        ("AGENTQ_API_TOKEN=\u201chush-hush\u201d", "with straight quotes or none"),
    ],
)
def test_a_line_of_dotenv_that_would_be_misread_is_refused(folder, line, words):
    (folder / ".env").write_text(f"# Mine.\n\n{line}\n")

    assert words in refusal()
    assert "hush-hush" not in refusal()


def test_an_invalid_value_is_blamed_on_the_source_that_gave_it(folder, monkeypatch):
    (folder / "agentq.toml").write_text("concurrency = 4")
    monkeypatch.setenv("AGENTQ_CONCURRENCY", "many")

    assert "'AGENTQ_CONCURRENCY' in the environment" in refusal()
    assert "'concurrency' in the arguments" in refusal(concurrency=-1)
    assert "Unknown setting 'names' in the arguments. Did you mean 'namespace'?" in refusal(names="a")


def test_an_unknown_variable_gets_one_warning_unless_kubernetes_set_it(monkeypatch, caplog):
    for name in ("LEESE_SECONDS", "API_PORT", "API_SERVICE_HOST", "REDIS_PORT_6379_TCP_ADDR", "PORT"):
        monkeypatch.setenv(f"AGENTQ_{name}", "1")

    assert Settings() == Settings()
    assert caplog.messages == [
        "Unknown setting 'AGENTQ_LEESE_SECONDS' in the environment. Did you mean 'AGENTQ_LEASE_SECONDS'?"
    ]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_both_files_are_read_as_windows_and_people_save_them(folder, encoding, line_end):
    toml = ["concurrency = 7  # caf\u00e9", "", "  lease_seconds=1.5  "]
    dotenv = [
        "AGENTQ_NAMESPACE = shop  # ours",
        "# AGENTQ_NAMESPACE: old",
        'export agentq_api_token="caf\u00e9 #1" ',
        "MY_AGENTQ_FLAG=1",
        "AGENTQ_LOG_JSON=True",
        "AGENTQ_TENANT_CONCURRENCY=",
    ]
    (folder / "agentq.toml").write_bytes(line_end.join(toml).encode(encoding))
    (folder / ".env").write_bytes(line_end.join(dotenv).encode(encoding))

    settings = Settings()

    assert (settings.concurrency, settings.lease_seconds, settings.namespace) == (7, 1.5, "shop")
    assert (settings.api_token.get_secret_value(), settings.log_json) == ("caf\u00e9 #1", True)


def test_secrets_are_redacted_from_text_and_absent_from_a_repr():
    settings = Settings(redis_url="redis://:p%40ssword@host", api_token="the-token", webhook_secret="whsec_" + "A" * 32)
    text = f"p@ssword p%40ssword the-token whsec_{'A' * 32} not-a-real-key postgres://me:pw@db/x http://a.test:80/@me"

    assert settings.redact(text) == "*** *** *** *** *** postgres://me:***@db/x http://a.test:80/@me"
    assert not re.search("ssword|the-token|AAAA", repr(settings))


def test_the_table_in_the_docs_lists_every_setting_with_its_default():
    page = (ROOT / "docs/reference/settings.md").read_text().split("## All settings")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (?:`(.*?)`|unset) \| \S", page, re.MULTILINE)

    documented = [(name, json.loads(default or "null")) for name, default in rows]
    assert sorted(documented) == sorted((name, field.default) for name, field in Settings.model_fields.items())


@pytest.mark.parametrize(("name", "as_json", "details"), [("development", False, True), ("production", True, False)])
def test_the_files_in_config_load(monkeypatch, name, as_json, details):
    monkeypatch.chdir(ROOT / "config" / name)

    assert (Settings().log_json, Settings().flower_details) == (as_json, details)
