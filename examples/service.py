"""Scores requests while it learns: `python examples/service.py MODEL [--replicas N]`.

It needs fastapi and uvicorn, and a saved model that learned its features by name.

    POST /score  {"x": 1.5, "y": 2}    the row's cluster and score
    POST /learn  [{"x": 1.5, "y": 2}]  learns the rows, which the next checkpoint keeps

One process learns, since two would each lose the other's rows. Replicas are forked once the model
is loaded. They score on the next port, and follow the checkpoints.
"""

import argparse
import contextlib
import math
import multiprocessing
import signal
import socket
import threading
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse

import shoal


def scoring_app(model, upkeep, interval):
    """`upkeep(app)` runs in a thread every `interval` seconds, and when the service stops."""

    def keep_up():
        while not stopping.wait(interval):
            # A full disk fails one checkpoint, and not all that follow.
            try:
                upkeep(app)
            except OSError as error:
                print(error, flush=True)

    @contextlib.asynccontextmanager
    async def lifespan(app):
        (thread := threading.Thread(target=keep_up)).start()
        yield
        stopping.set()
        thread.join()
        upkeep(app)

    app, stopping = FastAPI(lifespan=lifespan), threading.Event()
    app.state.model = model

    @app.exception_handler(ValueError)
    async def refuse(request, error):
        return JSONResponse({"detail": str(error)}, 422)

    # It takes microseconds and waits for no writer, so it can run on the event loop.
    @app.post("/score")
    async def score(row: dict[str, float]):
        model = app.state.model
        value = model.score_one(row)
        return {"cluster": model.predict_one(row), "score": value if math.isfinite(value) else None}

    return app


def learner(model, path, interval):
    def checkpoint(app):
        if (seen := model.n_seen_) != app.state.saved:
            model.save(path)
            app.state.saved = seen

    app = scoring_app(model, checkpoint, interval)
    app.state.saved = model.n_seen_

    # FastAPI runs a plain function in a thread, and learning releases the GIL.
    @app.post("/learn")
    def learn(rows: list[dict[str, float]]):
        return {"seen": model.partial_fit(rows).n_seen_}

    return app


def replica(model, path, interval):
    def follow(app):
        if (changed := path.stat().st_mtime_ns) != app.state.changed:
            app.state.model, app.state.changed = shoal.load(path), changed

    app = scoring_app(model, follow, interval)
    app.state.changed = path.stat().st_mtime_ns
    return app


def serve(app, listener):
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--port", type=int, default=8000, help="0 picks free ones")
    parser.add_argument("--replicas", type=int, default=0)
    parser.add_argument("--interval", type=float, default=10, help="seconds between checkpoints")
    options = parser.parse_args()

    settings = (shoal.load(options.model), options.model, options.interval)
    own, shared = (
        socket.create_server(("127.0.0.1", options.port and options.port + at)) for at in (0, 1)
    )
    forks = multiprocessing.get_context("fork")
    replicas = [
        forks.Process(target=serve, args=(replica(*settings), shared))
        for _ in range(options.replicas)
    ]
    for each in replicas:
        each.start()
    print("ports", own.getsockname()[1], shared.getsockname()[1], flush=True)
    # Uvicorn raises the signal that stopped it again, which would skip what follows.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        serve(learner(*settings), own)
    finally:
        for each in replicas:
            each.terminate()
