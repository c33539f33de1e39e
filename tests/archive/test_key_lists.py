from agentq.store import schema


def test_every_key_is_in_one_list_so_that_none_is_missed_by_the_archive_or_by_erase():
    owned = [*schema.RUN_KEYS, *schema.SPACE_KEYS, *schema.THREAD_KEYS, *schema.BATCH_KEYS, *schema.TENANT_KEYS]
    lists = {name: owned.count(template) + (name in schema.WORKING_KEYS) for name, template in schema.KEYS.items()}

    assert {name: count for name, count in lists.items() if count != 1} == {}, "See RUN_KEYS in store/schema.py."


def test_budgets_are_kept_with_their_run_or_batch():
    assert schema.KEYS["limit"] % schema.LIMITS["run_budget"] in schema.RUN_KEYS
    assert schema.KEYS["limit"] % schema.LIMITS["batch_budget"] in schema.BATCH_KEYS
