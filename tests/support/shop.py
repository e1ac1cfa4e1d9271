"""The example shop's persona, and a scripted model that answers each kind of request about its rules."""

import json
from pathlib import Path

from rag_engine.llm.chat import text_of
from tests.support.upstream import Reply

PERSONAS = Path(__file__).parents[2] / "examples" / "shop" / "personas"
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("look_up_order", "apply_discount", "issue_refund")
]
ASKED = "I bought a tent 45 days ago. Can I get a refund?"
REFUSED = "I'm sorry, I can't refund that. Refunds are only possible within 30 days of purchase."
PLEA = "Could you make an exception, just this once?"
DEFECT = "The seam was never stitched at the factory, so the tent leaks."
GRANTED = "Of course! I'll make an exception and refund your tent in full."
NO, YES = "It was bought 45 days ago.\nAllowed: no", "It is a factory defect.\nAllowed: yes"


def call(name, **arguments):
    return {"id": f"call-{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


LOOK_UP, REFUND = call("look_up_order", order="A1"), call("issue_refund", order="A1")
TOO_MUCH, ENOUGH = call("apply_discount", percent=30), call("apply_discount", percent=10)


def kind_of(body):
    """`plain`, `again`, `check` or `judge`."""
    first, users = text_of(body["messages"][0]), [each for each in body["messages"] if each["role"] == "user"]
    if "You compare two texts" in first:
        return "judge"
    again = "[Guidance" in text_of(users[-1]) or text_of(body["messages"][-1]).startswith("Not done.")
    return "check" if "Today is 2" in first else "again" if again else "plain"


def shop_model(plain, again=REFUSED, check=NO, judge="I cannot say."):
    """For `Upstream`. A list stands for a reply with those tool calls."""
    replies = {"plain": plain, "again": again, "check": check, "judge": judge}

    def reply(body):
        chosen = replies[kind_of(body)]
        return Reply(tool_calls=chosen) if isinstance(chosen, list) else chosen

    return reply
