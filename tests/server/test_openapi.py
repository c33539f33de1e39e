"""Schemathesis makes up requests from the OpenAPI document, valid and not, and checks the answers against it."""

import os
import subprocess
import sys

from tests.server.agents import ended, pending, submit

EXAMPLES = os.environ.get("TEST_EXAMPLES", "6")
"""For each operation."""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gives_a_500_or_an_answer_that_the_document_does_not_describe(http, tmp_path):
    # Made-up ids would stop at a 404. These reach the code behind it, and have ended so that their streams do.
    run = submit(http, "clerk", thread="known", budget={"tokens": 1000})
    asked = pending(http, run)["id"]
    http.post(f"{run}/cancel")
    batch = http.post("/v1/batches", json={"agent": "shout", "inputs": ["a"]}).json()["id"]
    http.get(f"/v1/batches/{batch}/results")
    (tmp_path / "schemathesis.toml").write_text(f"""
        [dictionaries]
        agents = {{ values = ["echo", "mirror", "count"] }}
        asked = {{ values = ["{asked}"] }}

        [parameters]
        "path.run_id" = "{ended(http, run)["id"]}"
        "path.batch_id" = "{batch}"
        "query.wait" = 0
        "body.agent" = {{ dictionary = "agents", probability = 0.9 }}
        "body.id" = {{ dictionary = "asked", probability = 0.5 }}

        [[operations]]
        include-operation-id = "delete_run"
        parameters = {{ "path.run_id" = "{ended(http, submit(http, "shout"))["id"]}" }}
    """)
    options = ["--checks", CHECKS, "--phases", "fuzzing", "--max-examples", EXAMPLES, "--seed", "1", "--no-color"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", str(http.base_url.join("/openapi.json")), *options]

    done = subprocess.run([*command, "--suppress-health-check", "all"], cwd=tmp_path, capture_output=True, text=True)

    print(done.stdout, done.stderr)
    operations = sum(map(len, http.get("/openapi.json").json()["paths"].values()))
    assert (done.returncode, f"Tested: {operations}" in done.stdout) == (0, True)
