import os
import subprocess
import sys

import pytest

from tests.workers.crew import count, eventually, manager, promise_workers, rows

pytestmark = pytest.mark.system

APP = "tests.workers.platform_app"
WORKER = ["langgraph_context", "worker", "--app", f"{APP}:ctx", "--stalled-after", "15"]


@pytest.fixture
def start(ordinary_url, tmp_path, pytestconfig):
    started = []

    def start(*module, **variables):
        env = os.environ | {"DATABASE_URL": ordinary_url, "CALLS_FOLDER": str(tmp_path)} | variables
        command = [sys.executable, "-m", *module]
        started.append(subprocess.Popen(command, env=env, cwd=pytestconfig.rootpath))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_two_agents_and_two_workers_finish_every_job_once_though_a_worker_is_killed(
    start, database_url, ordinary_url, tmp_path
):
    def calls(kind, process):
        return len(list(tmp_path.glob(f"{kind}-{process.pid}-*")))

    with manager(ordinary_url) as ctx:
        promise_workers(ctx).serve(["extract"], 600)
    doomed = start(*WORKER, HANGS="1")
    agents = [start(APP, "acme", "globex"), start(APP, "initech", "umbrella")]
    survivor = start(*WORKER, STARTS_AFTER_CALLS="4")
    eventually(lambda: calls("*", survivor), 200)
    assert calls("*", doomed) == 4
    doomed.kill()

    assert [agent.wait(120) for agent in agents] == [0, 0]
    eventually(lambda: count(database_url, "procrastinate_jobs") == 0, 120)
    survivor.terminate()
    assert survivor.wait(30) == 0

    assert [calls("*", agent) for agent in agents] == [0, 0]
    assert calls("summary", survivor) == 12
    by_thread = "SELECT count(*) FROM summaries GROUP BY tenant_id, thread_id"
    assert rows(database_url, by_thread) == [(1,)] * 12
    assert count(database_url, "passages WHERE embedding IS NULL") == 0
    by_message = "SELECT count(*) FROM memories GROUP BY tenant_id, metadata"
    assert rows(database_url, by_message) == [(1,)] * 12 * 15
