import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from faceflow import InputError
from faceflow.datasets.text import read_input
from faceflow.engine.listing import stamps


class StatusFromPath(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(int(self.path.split("/")[1]))
        self.send_header("Content-Length", "0")
        self.send_header("ETag", "v1")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), StatusFromPath) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_only_a_missing_file_has_no_stamp(site):
    assert stamps([f"{site}/200/model.onnx", f"{site}/404/model.onnx"]) == ["0 v1", ""]


@pytest.mark.parametrize("read", [read_input, lambda url: stamps([url])])
@pytest.mark.parametrize(("status", "kind"), [(401, InputError), (403, InputError), (503, ConnectionError)])
def test_a_refusal_or_a_fault_is_not_called_a_missing_file(read, status, kind, site):
    with pytest.raises(kind, match=f"answers {status}"):
        read(f"{site}/{status}/model.onnx")
