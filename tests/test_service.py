import http.client
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import shoal

SERVICE = Path(__file__).parents[1] / "examples/service.py"


def post(port, path, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks its replicas")
def test_the_service_scores_while_it_learns_and_checkpoints(X, tmp_path):
    frame, path = pd.DataFrame(X, columns=list("abc")), tmp_path / "model"
    expected = shoal.MiniBatchKMeans(3, random_state=0).fit(frame)
    expected.save(path)
    chunk, row = (frame + 0.5).to_dict("records"), {"c": 20.0, "b": 0.0, "a": 0.0}
    versions = [expected.score_one(row)] + [
        expected.partial_fit(chunk).score_one(row) for _ in range(21)
    ]

    command = [sys.executable, SERVICE, path, "--port=0", "--replicas=2", "--interval=0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            own, shared = map(int, service.stdout.readline().split()[1:])
            with ThreadPoolExecutor(1) as pool:
                learning = pool.submit(lambda: [post(own, "/learn", chunk) for _ in range(20)])
                while not learning.done():
                    for port in own, shared:
                        status, answer = post(port, "/score", row)
                        assert (status, answer["cluster"]) == (200, expected.predict_one(row))
                        assert answer["score"] in versions
            assert learning.result()[-1] == (200, {"seen": 21 * len(X)})
            while post(shared, "/score", row)[1]["score"] != versions[20]:
                time.sleep(0.02)

            status, answer = post(own, "/learn", [row, {"a": 1.0}])
            assert status == 422
            assert "lacks 'b', 'c'" in answer["detail"]
            post(own, "/learn", chunk)
        finally:
            service.terminate()
    assert service.returncode == 0
    assert shoal.load(path).score_one(row) == versions[21]
