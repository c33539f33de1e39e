from tests.archive.kit import leave_redis
from tests.support.runs import echoing
from tests.support.waiting import PATIENCE, until


def test_a_period_spans_the_archive_and_redis(archiving, archive_url):
    client, runs = archiving(archive_url, echoing()), []
    for number in range(6):
        runs.append(client.submit("echo", "hold" if number == 1 else "Hi.", tenant=f"t{number % 2}"))
        until(runs[-1].pending) if number == 1 else runs[-1].result(PATIENCE)
    ids, times = [run.id for run in runs], [run.info().created_at for run in runs]
    leave_redis(client)
    ids.append(client.submit("echo", "Hi.", tenant="t0").id)

    def found(**filters):
        pages = [client.runs(**filters, limit=2)]
        while pages[-1].next:
            pages.append(client.runs(**filters, limit=2, after=pages[-1].next))
        return [run.id for page in pages for run in page.runs][::-1]

    assert found(since=times[1], until=times[5]) == ids[1:5]
    assert found(since=times[2]) == ids[2:]
    assert found(until=times[4], tenant="t1") == [ids[1], ids[3]]
    assert found(waiting_for="person", tenant="t1", until=times[2]) == [ids[1]]
    assert found(waiting_for="person", since=times[2]) == []
    runs[1].cancel()
