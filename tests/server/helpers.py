import socket
import time

import httpx
import openai

from tests.server.fakes import EXAMPLE_AUDIO, TOKEN

TRANSCRIPTIONS_PATH = "/v1/audio/transcriptions"
OFFLINE_CHROMIUM_ARGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def wait_until(condition, timeout_seconds=90):
    """Poll `condition` and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within {timeout_seconds} s"
        time.sleep(0.02)
    return value


class Client(httpx.Client):
    def __init__(self, port):
        headers = {"authorization": f"Bearer {TOKEN}"}
        super().__init__(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120, trust_env=False)

    def create_openai_client(self, key=TOKEN):
        http = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=str(self.base_url.join("v1")), api_key=key, max_retries=0, http_client=http)

    def transcribe(self, content=b"audio", name="call.wav", **fields):
        return self.post(TRANSCRIPTIONS_PATH, files={"file": (name, content)}, data={"model": "any"} | fields)

    def upload(self, content=None, name="call.opus", **fields):
        content = EXAMPLE_AUDIO.read_bytes() if content is None else content
        return self.post("/api/recordings", files={"file": (name, content)}, data=fields)

    def add_recording(self, *args, **fields):
        """Upload a recording, wait for its transcription, and return its URL path."""
        recording_path = f"/api/recordings/{self.upload(*args, **fields).raise_for_status().json()['id']}"
        self.wait_until_idle(recording_path)
        return recording_path

    def wait_until_idle(self, recording_path):
        def get_idle_status():
            status = self.get(recording_path).json()
            return status["state"] != "waiting" and not status["learning"] and status

        return wait_until(get_idle_status)

    def list_recordings(self):
        return self.get("/api/recordings").json()["recordings"]

    def search(self, query, **filters):
        return self.get("/api/archive/search", params={"q": query} | filters).raise_for_status().json()["hits"]

    def list_names(self, path="/api/archive", **filters):
        return [row["name"] for row in self.get(path, params=filters).raise_for_status().json()["recordings"]]

    def get_job_count(self):
        return self.get("/health").json()["queue"]["jobs"]

    def get_transcript(self, recording_path):
        return self.get(f"{recording_path}/transcript").json()["transcript"]

    def build_correction(self, recording_path, change=None):
        """Return the request body for the edit that `change` makes in place to the transcript's JSON."""
        stored = self.get(f"{recording_path}/transcript").json()
        document, stop = stored["transcript"], len(stored["transcript"]["turns"])
        if change:
            change(document)
        revisions = {"base": stored["revision"], "revision": f"at_{time.monotonic_ns()}"}
        return revisions | {"start": 0, "stop": stop, "turns": document["turns"], "speakers": document["speakers"]}

    def send_correction(self, recording_path, change=None):
        return self.patch(f"{recording_path}/transcript", json=self.build_correction(recording_path, change))

    def send_partial_upload(self, path, fraction, content=bytes(2_000_000)):
        """Return an open connection that has sent `fraction` of an upload's body."""
        request = self.build_request("POST", path, files={"file": ("left.wav", content)}, data={"model": "m"})
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        connection, body = socket.create_connection(("127.0.0.1", self.base_url.port)), request.read()
        connection.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body[: round(fraction * len(body))])
        return connection


def rename_speaker(old_value, new_value):
    def change(document):
        for entry, key in [*((t, "speaker") for t in document["turns"]), *((s, "name") for s in document["speakers"])]:
            entry[key] = new_value if entry[key] == old_value else entry[key]

    return change


def rename_roles(agent, customer):
    def change(document):
        for entry in document["turns"] + document["speakers"]:
            entry["role"] = {"agent": agent, "customer": customer}[entry["role"]]

    return change


def replace_word(old_value, new_value):
    def change(document):
        word = next(word for turn in document["turns"] for word in turn["words"] if word["text"] == old_value)
        word.update(text=new_value, confidence=1.0, alternatives=[])

    return change


def read_all_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())
