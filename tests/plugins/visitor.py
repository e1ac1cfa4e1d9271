"""One user in one thread of a running app, for the tests of resonance and constitution."""

from dataclasses import dataclass, field
from uuid import uuid4


@dataclass
class Visitor:
    client: object
    model: object
    plugin: str
    user: str = "ada"
    persona: str = "default"
    thread: str = field(default_factory=lambda: str(uuid4()))

    @property
    def ids(self):
        return {"user_id": self.user, "persona_id": self.persona}

    def query(self, message, reply, **body):
        self.model.script(reply)
        return self.client.post("/rag/query", json={**self.ids, "thread_id": self.thread, "message": message, **body})

    def say(self, message, reply, **body):
        """The plugin's notes on the turn."""
        return self._notes(self.query(message, reply, **body))

    def send(self, messages, reply):
        """The same, through the OpenAI-compatible route."""
        self.model.script(reply)
        headers = {"X-User-Id": self.user, "X-Thread-Id": self.thread} if self.user else {}
        body = {"model": self.persona, "messages": messages}
        return self._notes(self.client.post("/v1/chat/completions", json=body, headers=headers))

    def get(self, route, **query):
        return self.client.get(self._url(route), params={**self.ids, **query})

    def post(self, route, **body):
        return self.client.post(self._url(route), json={**self.ids, **body})

    def _url(self, route):
        return f"/plugins/{self.plugin}/{route.format(thread=f'threads/{self.thread}')}"

    def _notes(self, response):
        assert response.status_code == 200, response.text
        self.debug = response.json()["policy_debug"]
        assert not self.debug["errors"]
        return self.debug["plugins"].get(self.plugin)
