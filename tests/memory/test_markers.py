"""Random users talk, regenerate and delete. Every text has a marker, which must be exactly where it belongs."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from random import Random

from rag_engine.runtime.deletion import delete
from rag_engine.storage import scrubber
from rag_engine.storage.selection import DataSelection
from tests.memory.helpers import ok
from tests.support.stores import everything, on_disk

MARKER = re.compile(r"zq\d{5}x")
MEMORY = re.compile(r"My secret code word is zq\d{5}x\.")
COMPANIONS = dict.fromkeys(["drift", "resonance", "constitution", "scenes"], True)
NOBODY = ""

WORDINGS = ["My secret code word is {}.", "What is my secret code word, {}?", "No, you're wrong, {}."]
DELETIONS = ["thread", "card", "thread", "recent", "thread", "persona", "user"]


@dataclass(frozen=True)
class Origin:
    user: str
    persona: str
    thread: str | None
    at: datetime


def markers(value):
    return set(MARKER.findall(value if isinstance(value, str) else json.dumps(value)))


class Service:
    """The service beside a model of what it must hold."""

    def __init__(self, client, model):
        self.client, self.model, self.numbers = client, model, count()
        self.live, self.dead = {}, set()
        self.last = None
        """The latest request, with the markers of its answer."""
        self.histories = {}
        self.moments = [datetime.now(UTC)]

    def mark(self, user, persona, thread):
        marker = f"zq{next(self.numbers):05}x"
        self.live[marker] = Origin(user, persona, thread, datetime.now(UTC))
        return marker

    def send(self, path, user, persona, thread, body):
        """Returns the answer, and the markers that are new in it."""
        written = set()

        def reply(request):
            written.add(marker := f"zq{next(self.numbers):05}x")
            notes = set(MEMORY.findall(json.dumps(request.messages))) - set(MEMORY.findall(json.dumps(body)))
            # A gateway client would send a quotation back, whatever has been deleted.
            return " ".join([f"The answer to that is {marker}.", *(sorted(notes) if path == "/rag/query" else [])])

        self.model.script(reply)
        self.model.requests.clear()
        headers = {"X-User-Id": user, "Idempotency-Key": str(next(self.numbers))}
        gateway = {"X-Persona-Id": persona, "X-Thread-Id": thread}
        response = ok(self.client.post(path, json=body, headers=headers | gateway))
        answer = response.get("answer") or response["choices"][0]["message"]["content"]
        for seen in markers([response, *(request.messages for request in self.model.requests)]) - written:
            origin = self.live[seen]
            assert (origin.user, origin.persona) == (user, persona)
            assert user != NOBODY or origin.thread == thread
        self.live |= dict.fromkeys(markers(answer) & written, Origin(user, persona, thread, datetime.now(UTC)))
        self.last = (path, user, persona, thread, body), markers(answer) & written
        self.moments.append(datetime.now(UTC))
        return answer

    def log(self, user, persona, thread):
        text = f"My secret code word is {self.mark(user, persona, thread)}."
        ok(self.client.post("/log", json={"user": user, "persona_id": persona, "thread_id": thread, "text": text}))

    def write_card(self, user, persona):
        marker = self.mark(user, persona, None)
        card = {"persona_id": persona, "kind": "preference", "topic_key": marker, "text": f"Always mention {marker}."}
        ok(self.client.post(f"/cards/{user}", json=card))

    def query(self, user, persona, thread, said, log):
        for wording in said:
            message = wording.format(self.mark(user, persona, thread))
            body = {"persona_id": persona, "thread_id": thread, "message": message, "log": log}
            self.send("/rag/query", user, persona, thread, body)

    def chat(self, user, persona, wording, remember):
        history = self.histories.setdefault((user, persona), [])
        history.append({"role": "user", "content": wording.format(self.mark(user, persona, "g"))})
        answer = self.send("/v1/chat/completions", user, persona, "g", {"messages": [*history], "remember": remember})
        history.append({"role": "assistant", "content": answer})

    def regenerate(self):
        (path, user, persona, thread, body), replaced = self.last
        self.bury(replaced)
        answer = self.send(path, user, persona, thread, {**body, "regenerate": True})
        if "messages" in body:
            self.histories[user, persona][-1] = {"role": "assistant", "content": answer}
        self.check_stores()

    def delete(self, what, marker):
        user, persona, thread, at = vars(self.live[marker]).values()
        theirs = {each: origin for each, origin in self.live.items() if origin.user == user}
        if what == "recent":
            since = max(moment for moment in self.moments if moment < at)
            delete(self.client.engine, DataSelection(user_id=user, since=since))
            self.bury([each for each, origin in theirs.items() if origin.at >= since])
        elif what == "user":
            ok(self.client.delete(f"/user/{user}/data"))
            self.bury(theirs)
        elif what == "persona":
            ok(self.client.delete(f"/user/{user}/data", params={"persona_id": persona}))
            self.bury([each for each, origin in theirs.items() if origin.persona == persona])
        elif what == "thread":
            assert ok(self.client.delete(f"/threads/{thread}", params={"user_id": user}))["deleted"]
            self.bury([each for each, origin in theirs.items() if origin.thread == thread])
        else:
            cards = ok(self.client.get(f"/cards/{user}", params={"persona_id": persona, "limit": 0}))["items"]
            [card_id] = [card["id"] for card in cards if card["topic_key"] == marker]
            ok(self.client.delete(f"/cards/{user}/{card_id}", params={"persona_id": persona}))
            self.bury([marker])
        for history in self.histories.values():
            history[:] = [message for message in history if not markers(message) & self.dead]
        self.check_stores()

    def bury(self, gone):
        self.dead |= set(gone)
        self.live = {marker: origin for marker, origin in self.live.items() if marker not in self.dead}

    def check_stores(self):
        assert markers(everything(self.client.engine.stores)) & self.dead == set()
        for user in ("ada", "bob", NOBODY):
            exported = ok(self.client.get(f"/user/{user}/export"))
            assert markers(exported) & self.live.keys() == {m for m, origin in self.live.items() if origin.user == user}


def test_no_marker_reaches_another_user_outlives_its_deletion_or_is_lost(
    make_client, sql, model, tmp_path, monkeypatch, request
):
    if sql:
        request.getfixturevalue("qdrant")
    monkeypatch.setattr(scrubber, "FEW_MESSAGES", 0)
    service, random = Service(make_client(plugins=COMPANIONS, **sql), model), Random(len(sql))
    for what in DELETIONS:
        for _ in range(3):
            user, persona = random.choice(["ada", "ada", "bob", NOBODY]), random.choice(["default"] * 2 + ["dominant"])
            service.log(user, persona, random.choice("abc"))
            if random.random() < 0.7:
                said = random.sample(WORDINGS, random.randint(1, 2))
                service.query(user, persona, random.choice("abc"), said, log=random.random() < 0.5)
            else:
                service.chat(user, persona, random.choice(WORDINGS), remember=random.random() < 0.5)
            if random.random() < 0.3:
                service.regenerate()
        if what == "card":
            service.write_card(random.choice(["ada", "bob"]), "default")
            service.query("ada", "default", "a", WORDINGS[1:2], log=False)
        named = [marker for marker, origin in service.live.items() if (origin.thread is None) == (what == "card")]
        service.delete(what, random.choice(named))
    service.client.stop()
    assert markers(on_disk(tmp_path / "data")) & service.dead == set()
