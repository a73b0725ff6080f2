import json
import socket

import pytest
from support.judging import RELU
from support.servers import ENDLESS, RIGHT, ThreadServer, refusal
from support.trace_files import python, solution, write, write_problem

from assay.judging.job import Job
from assay.judging.options import Options
from assay.remote.protocol import PackedJob, RequestOptions, SubmitRequest
from assay.service.http.parsing import digest


def test_a_repeated_idempotency_key_queues_nothing(server, ada):
    def post(api, text):
        body = {"problem": "relu", "candidates": [{"text": text}] * 2}
        return api.post("/v1/submissions", json=body, headers={"Idempotency-Key": "once"})

    def ids(answer):
        return [each["id"] for each in answer.json()["submissions"]]

    first = ids(post(ada, "1 +"))
    assert ids(post(ada, "1 +")) == first == ids(ada.get("/v1/submissions?limit=2"))[::-1]
    assert "another request" in refusal(post(ada, "2 +"), 409)
    assert not set(ids(post(server.api("bob"), "1 +"))) & set(first)


def test_a_client_sees_and_cancels_only_its_own(server, ada, root):
    (submission,) = ada.submit(ENDLESS)
    bob, path = server.api("bob"), f"/v1/submissions/{submission}"
    answers = [bob.get(path + part) for part in ("", "/source", "/events")]
    answers += [bob.post(f"{path}/cancel"), bob.get("/v1/submissions", params={"before": submission})]
    assert {refusal(answer, 404) for answer in answers} == {refusal(bob.get("/v1/submissions/none"), 404)}
    assert submission not in bob.get("/v1/submissions").text
    assert submission in root.get("/v1/submissions").text
    assert ada.show(submission)["state"] != "cancelled"
    assert root.post(f"{path}/cancel").json()["state"] == "cancelled"


def test_keys_are_asked_for_and_stored_hashed(server):
    with server.api() as nobody:
        assert [nobody.get(path).status_code for path in ("/health", "/", "/docs", "/openapi.json")] == [
            200
        ] * 4
        for path in ("/v1/problems", "/metrics", "/with-key/guess/checker-T4"):
            refusal(nobody.get(path), 401)
        assert "not valid" in refusal(nobody.get("/v1/server", headers={"Authorization": "Bearer a"}), 401)
        refusal(nobody.get(f"/with-key/{server.keys['root']}/v1/server"), 401)
    stored = b"".join(path.read_bytes() for path in server.data.iterdir())
    assert b"contestant" in stored
    assert not any(key.encode() in stored for key in server.keys.values())


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.test"},
        {"Host": "localhost.rebound.test:80", "Origin": "http://localhost.rebound.test:80"},
        {"Origin": "https://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_sites_page_is_refused(server, ada, headers):
    body = {"problem": "relu", "candidates": [{"text": RIGHT}]}
    refusal(ada.post("/v1/submissions", json=body, headers=headers), 403)
    refusal(ada.get("/v1/submissions", headers=headers), 403)
    assert ada.get("/v1/submissions", headers={"Origin": server.url}).status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"problem": "relu"', 422, "not JSON"),
        ('{"problem": "relu", "candidates": []}', 422, "candidates"),
        ('{"candidates": [{"text": ""}]}', 422, "either problem or problem_text"),
        ('{"problem": "nothing", "candidates": [{"text": ""}]}', 404, "nothing"),
        ('{"problem": "relu", "candidates": [{"text": "\\ud800"}]}', 400, "no character"),
        ('{"problem": "relu", "candidates": [{"text": "", "files": {"../a": ""}}]}', 422, "relative path"),
        ('{"problem_text": "", "candidates": [{"text": ""}], "options": {"timeout": NaN}}', 400, "timeout"),
        ('{"problem_text": "", "candidates": [{"text": ""}], "options": {"suite": "/a"}}', 422, "suite"),
        ('{"problem_text": "", "candidates": [{"text": ""}], "options": {"baseline": "/"}}', 422, "baseline"),
        pytest.param("[" * 100_000, 400, "parsing", id="nested"),
        pytest.param(
            json.dumps({"problem": "relu", "candidates": [{"text": "#" * (2**20 + 1)}]}),
            413,
            "1 MiB",
            id="long",
        ),
    ],
)
def test_a_bad_request_is_told_its_cause(ada, body, status, cause):
    answer = ada.post("/v1/submissions", content=body, headers={"Content-Type": "application/json"})
    assert cause in refusal(answer, status)


def test_a_large_body_is_refused_before_it_is_sent_or_once_it_is_too_long(server, ada):
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.keys['ada']}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
        connection.sendall(f"{head}Content-Length: {2**40}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert "32 MiB" in refusal(ada.post("/v1/jobs", content=(b" " * 2**20 for _ in range(33))), 413)


def test_a_packed_job_cannot_name_the_servers_files(ada, tmp_path):
    given = write(tmp_path / "solution.json", solution(python("return x")))
    job = Job.from_files(write_problem(tmp_path / "problem"), given, Options())
    packed = PackedJob.of(job).model_dump(mode="json")
    packed["problem"]["workloads"][0]["stored"] = True
    answer = ada.post("/v1/jobs", json=packed)
    assert (answer.status_code, "Stored inputs" in answer.text) == (400, True)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"target": "cpu"}, 422),
        ({"rtol": "wide"}, 422),
        ({"backward": "perhaps"}, 422),
        ({"allow": "tf32"}, 422),
        ({"workloads": ["a"] * 257}, 422),
        ({"rtol": -1}, 400),
        ({"require_own_kernels": 2}, 400),
        ({"rules": "source", "sanitize": True}, 400),
    ],
)
def test_an_option_of_the_wrong_type_is_422_and_one_with_a_wrong_value_400(ada, options, status):
    body = {"problem_text": RELU, "candidates": [{"text": RIGHT}], "options": options}
    assert list(options)[-1] in refusal(ada.post("/v1/submissions", json=body), status)


def test_a_request_takes_every_option_that_names_no_file():
    assert list(RequestOptions.model_fields) == [
        name for name in Options.model_fields if name not in ("target", "suite", "include", "env")
    ]
    assert RequestOptions().to_options() == Options()
    # A new option with free text may be a path. If it is, RequestOptions must drop or narrow it.
    free_text = {
        name
        for name, schema in RequestOptions.model_json_schema()["properties"].items()
        if '"string"' in json.dumps(schema)
        and '"enum"' not in json.dumps(schema)
        and '"const"' not in json.dumps(schema)
    }
    assert free_text == {"cpu", "constants", "workloads"}


def test_the_hash_that_is_stored_with_an_idempotency_key_does_not_change():
    options = {
        "time_budget": 0,
        "baseline": "compile",
        "rtol": 1,
        "constants": {"n": 3},
        "cpu": "v1",
        "allow": ["tf32"],
    }
    request = SubmitRequest(problem_text="p", candidates=[{"text": "c"}], options=options)
    assert digest(request) == "528cfb0a6d0340362e24ebcf3160aded6cb355015eb210423cea56124ea47dcc"


def test_the_server_describes_itself(ada):
    answer = ada.get("/v1/server")
    assert answer.json().keys() > {"version", "target", "devices", "appetite", "limits", "client", "role"}
    assert (answer.json()["appetite"], answer.headers["X-Content-Type-Options"]) == (12, "nosniff")


def test_the_api_viewer_needs_no_key_and_no_looser_policy(server):
    nobody = server.api()
    for path in ("/docs", "/static/docs.js", "/swagger/swagger-ui-bundle.js", "/swagger/swagger-ui.css"):
        policy = nobody.get(path).raise_for_status().headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';") and "unsafe" not in policy
    refusal(nobody.get("/swagger/absent.js"), 404)


def test_the_examples_of_the_api_page_are_accepted_and_each_route_names_its_errors(tmp_path):
    with ThreadServer(tmp_path, keys={}) as server:
        api = server.api()
        described = api.get("/openapi.json").json()
        operations = [
            (path, *each) for path, methods in described["paths"].items() for each in methods.items()
        ]
        sent = [
            api.request(method, path.replace("{name}", "my_softmax"), json=example["value"])
            for path, method, operation in operations
            for content in operation.get("requestBody", {}).get("content", {}).values()
            for example in content.get("examples", {}).values()
        ]
        body = described["info"]["description"].partition("-d '")[2].partition("'")[0]
        sent.append(api.post("/v1/submissions", json=json.loads(body)))
    assert [each.status_code for each in sent] == [202, 202, 201, 200, 200, 200, 202]
    assert all(
        {"401", "429"} <= operation["responses"].keys() for path, _, operation in operations if "v1" in path
    )
    assert described["components"]["schemas"]["Candidate"]["required"] == ["text"]
