from concurrent.futures import ThreadPoolExecutor

from support.judging import RELU
from support.servers import refusal, wait_until
from support.tensara_files import PYTORCH
from support.tensara_routes import body, events


def test_what_cannot_be_served_is_refused_before_the_stream(server, ada):
    assert "no Z9" in refusal(ada.post("/checker-Z9", json=body(PYTORCH)), 404)
    assert "not a Tensara" in refusal(ada.post("/checker-T4", json=body(PYTORCH, problem=RELU)), 400)
    refusal(server.api("cy").post("/checker-T4", json=body(PYTORCH)), 403)


def test_hanging_up_cancels(server, ada):
    def state():
        return ada.get("/v1/submissions?limit=1").json()["submissions"][0]["state"]

    with ada.stream("POST", "/checker-T4", json=body("while True: pass")) as answer:
        lines = answer.iter_lines()
        assert "COMPILING" in next(lines)
        handle = server.scheduler.next().handle
        handle.progress("Loading")
        wait_until(lambda: state() == "running")
    assert handle.cancelled.wait(60)
    assert state() == "cancelled"


def test_a_gpu_server_answers_only_for_its_own_gpu():
    from assay.service.http.tensara_routes import is_served

    served = [
        name
        for name in ("a100-80GB", "A10G", "H100", "cpu")
        if is_served(name, ["NVIDIA A100-SXM4-80GB"], "cuda")
    ]
    assert served == ["a100-80GB"]
    assert not is_served("L4", ["NVIDIA L40S"], "cuda")
    assert not is_served("H100", ["NVIDIA H100 PCIe", "NVIDIA H200"], "cuda")


def test_any_text_stays_on_one_line_of_ascii(server, ada):
    text = "größe\u2028\x85\r\n\ndata: x"
    with ThreadPoolExecutor(1) as thread:
        stream = thread.submit(events, ada, "/checker-T4", PYTORCH)
        server.scheduler.next().finish("runtime_error", reason=text)
        assert stream.result(60)[-1]["message"] == text
