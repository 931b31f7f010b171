"""MLflow's own server, on SQLite, behind a gate that the tests work through a file."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx


class Tracker:
    def __init__(self, folder, port):
        self.folder, self.url = folder, f"http://127.0.0.1:{port}"
        self._http = httpx.Client(
            base_url=f"{self.url}/api/2.0", headers={"Reader": "yes"}, trust_env=False, timeout=120
        )

    def gate(self, **settings):
        """Answer with `status` where a request has `matching`. With `late`, MLflow gets it all the same."""
        (self.folder / "gate.new").write_text(json.dumps(settings))
        (self.folder / "gate.new").replace(self.folder / "gate.json")

    def requests(self):
        """The method, path and authorization of those since the last call, but for the tests' own."""
        lines = (self.folder / "requests").read_text().splitlines()
        (self.folder / "requests").write_text("")
        return list(map(json.loads, lines))

    def get(self, route, **query):
        return self._http.get(route, params=query).raise_for_status()

    def post(self, route, **body):
        return self._http.post(f"mlflow/{route}", json=body).raise_for_status().json()

    def runs(self, study_id):
        """The parent and its children, by name, each with its params, tags and latest metrics as dicts."""
        experiments = self.post("experiments/search", max_results=99)["experiments"]
        ids, condition = [each["experiment_id"] for each in experiments], f"tags.`tithe.study` = '{study_id}'"
        runs = [
            run["info"]
            | {
                kind: {each["key"]: each["value"] for each in run["data"].get(kind, [])}
                for kind in ("params", "tags", "metrics")
            }
            for run in self.post("runs/search", experiment_ids=ids, filter=condition).get("runs", [])
        ]
        if not runs:
            return None, []
        (parent,) = (run for run in runs if "mlflow.parentRunId" not in run["tags"])
        children = [run for run in runs if run is not parent]
        assert all(run["tags"]["mlflow.parentRunId"] == parent["run_id"] for run in children)
        return parent, sorted(children, key=lambda run: int(run["run_name"].split()[-1]))

    def history(self, run, metric):
        points = self.get(
            "mlflow/metrics/get-history", run_id=run["run_id"], metric_key=metric, max_results=9999
        )
        return [(each["step"], each["value"]) for each in points.json()["metrics"]]

    def download(self, run, folder):
        """The run's export."""
        path = f"{run['artifact_uri'].removeprefix('mlflow-artifacts:/')}/export"
        folder.mkdir()
        for file in self.get("mlflow-artifacts/artifacts", path=path).json().get("files", []):
            (folder / file["path"]).write_bytes(
                self.get(f"mlflow-artifacts/artifacts/{path}/{file['path']}").content
            )
        return folder


@contextmanager
def tracking_server(folder):
    variables = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        # As `mlflow server` sets them for its workers, which would import all of MLflow a second time.
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{folder}/mlflow.db",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": f"{folder}/artifacts",
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
    }
    command = [sys.executable, "-m", __name__, folder]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], env=os.environ | variables, stdout=subprocess.PIPE
    ) as process:
        try:
            tracker = Tracker(folder, int(process.stdout.readline()))
            tracker.post("experiments/search", max_results=1)  # which makes the database
            yield tracker
        finally:
            process.terminate()


def _serve(folder):
    import logging

    from mlflow.server import app
    from werkzeug.serving import make_server

    def gated(request, respond):
        if "HTTP_READER" in request:
            return app(request, respond)
        gate = json.loads((folder / "gate.json").read_text())
        line, authorization = (
            f"{request['REQUEST_METHOD']} {request['PATH_INFO']}",
            request.get("HTTP_AUTHORIZATION"),
        )
        with (folder / "requests").open("a") as log:
            print(json.dumps([line, authorization]), file=log)
        if "status" not in gate or gate.get("matching", "") not in line:
            return app(request, respond)
        if gate.get("late"):
            list(app(request, lambda *_: None))
        respond(f"{gate['status']} Gate", [("Content-Type", "application/json")])
        return [json.dumps({"error_code": "GATE", "message": f"it had {authorization}"}).encode()]

    logging.getLogger("werkzeug").disabled = True
    server = make_server("127.0.0.1", 0, gated, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
