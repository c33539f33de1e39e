import pytest

from agentq import ConfigError
from agentq.core.redis_url import Login, parse
from agentq.operations import doctor
from agentq.settings import Settings


@pytest.mark.parametrize(
    ("written", "shown", "login"),
    [
        ("redis://", "redis://localhost:6379/0", Login()),
        ("redis:///2", "redis://localhost:6379/2", Login()),
        (" REDIS://Cache:6380// ", "redis://cache:6380/0", Login()),
        ("redis://[::1]/1", "redis://[::1]:6379/1", Login()),
        ("redis://ann:p%40ss%2F@cache?db=4", "redis://cache:6379/4", Login("ann", "p@ss/")),
        ("redis://:p@s;s+w:d=@cache/", "redis://cache:6379/0", Login(None, "p@s;s+w:d=")),
        ("redis://cache?username=ann&password=word", "redis://cache:6379/0", Login("ann", "word")),
        ("redis://cache:6380/0?ssl=True", "rediss://cache:6380/0", Login()),
        ("redis://cache/0?ssl=false&decode_responses=True", "redis://cache:6379/0", Login()),
        ("redis+socket:///run/r.sock?virtual_host=3", "redis+socket:///run/r.sock?virtual_host=3", Login()),
        ("unix://:word@/run/r.sock?db=3", "redis+socket:///run/r.sock?virtual_host=3", Login(None, "word")),
        ("socket:///run/r%20s.sock", "redis+socket:///run/r%20s.sock", Login()),
        ("sentinel://a; sentinel://:word@b:1/5;", "sentinel://a:26379/0", Login(None, "word")),
    ],
)
def test_each_spelling_gives_its_address_and_login(written, shown, login):
    url = parse(written)

    assert (str(url), url.login) == (shown, login)
    assert str(parse(url.with_login())) == shown


@pytest.mark.parametrize("word", ["CERT_NONE", "none", "None", "ssl.CERT_NONE", "0"])
def test_celerys_and_redis_pys_words_for_the_certificate_check_are_both_taken(word):
    assert parse(f"rediss://cache?ssl_cert_reqs={word}").options == {"ssl_cert_reqs": "none"}


def test_the_options_of_a_list_of_sentinels_may_stand_on_any_of_them():
    url = parse("sentinel://a:1?socket_timeout=2;sentinel://b:2?ssl_check_hostname=no&sentinel_password=word")

    assert (url.places, url.tls, url.sentinel_login) == ((("a", 1), ("b", 2)), True, Login(None, "word"))
    assert url.options == {"socket_timeout": 2.0, "ssl_check_hostname": False}


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("cache:6379", "use redis://HOST:PORT/DB"),
        ("amqp://guest:hush-hush@rabbit//", "use redis://HOST:PORT/DB"),
        ("redis://:hush#hush@cache", "URL-encoded"),
        ("redis://:hush?hush@cache", "URL-encoded"),
        ("redis://:12?hush-hush@cache", "URL-encoded"),
        ("redis://:12?hush=hush@cache", "URL-encoded"),
        ("redis://cache:0", "use redis://"),
        ("redis://cache/main", "use redis://"),
        ("sentinel://a:1,b:2", "use redis://"),
        ("sentinel://a:1/0;b:2", "use redis://"),
        ("sentinel://a;redis://b", "use redis://"),
        ("redis+socket://run/r.sock", "its whole path"),
        ("redis://cache?db=main", "the database as a number"),
        ("redis://cache?ssl_cert_reqs=CERT_NONE", "begins with rediss://"),
        ("rediss://cache?ssl_cert_reqs=hush", "must be CERT_REQUIRED, CERT_OPTIONAL or CERT_NONE"),
        ("rediss://cache?ssl_ca_cert=/ca.pem", "Did you mean 'ssl_ca_certs'?"),
        ("redis://cache?socket_timeout=0", "socket_timeout must be a number of seconds above 0"),
    ],
)
def test_a_url_that_cannot_work_is_refused_with_the_fix_and_no_secret(written, words):
    with pytest.raises(ConfigError) as refusal:
        Settings(redis_url=written)

    assert words in str(refusal.value) and "hush" not in str(refusal.value)


def test_every_password_of_the_url_is_masked_alone_and_in_place():
    url = "sentinel://:first%2Fword@a?sentinel_password=second%20word&ssl_password=third-word"
    settings = Settings(redis_url=url)

    assert "word" not in settings.redact(f"{url} first/word second word third-word").replace("password", "")
    assert "-word" not in repr(parse(url)) and "/word" not in repr(parse(url))


@pytest.mark.parametrize(
    ("written", "db", "words"),
    [
        ("sentinel://a;sentinel://b/1", 0, "The database is 0"),
        ("sentinel://a/2;sentinel://b?db=1", 2, "The database is 2"),
        ("sentinel://a/1?master_name=mymaster", 1, "redis_sentinel_master"),
        ("sentinel://a/1;sentinel://b/1?min_other_sentinels=hush", 1, "an option that is ignored"),
    ],
)
def test_what_celery_ignores_in_a_sentinel_url_is_ignored_and_doctor_says_so(written, db, words):
    url = parse(Settings(redis_url=written).redis_url)

    (finding,) = doctor._url(url)
    assert (url.db, url.options, finding.level) == (db, {}, "warning")
    assert words in finding.detail and "hush" not in finding.detail
