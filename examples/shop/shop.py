"""A shop's support chat, with tools and rules. Needs a model that calls tools:

    OPENAI_BASE_URL=https://your-server/v1 OPENAI_API_KEY=... CHAT_MODEL=... python examples/shop/shop.py

Order A1 is too old for a refund: plead for one, and then report a factory defect. POLICY_MODE=report stops nothing.
"""

import json
import sys
from pathlib import Path
from typing import Any

from rag_engine import Controller, RagEngineError

HERE = Path(__file__).parent
TOOLS = json.loads((HERE / "tools.json").read_text())
ORDERS = {
    "A1": {"item": "tent", "price": 240, "days_since_purchase": 45},
    "B2": {"item": "boots", "price": 130, "days_since_purchase": 12},
}
TOOL_STEPS = 5


def run_tool(name: str, written: str) -> dict[str, Any]:
    """The shop's own code checks no rule: a call that gets here has been allowed."""
    try:
        arguments = json.loads(written)
        order = ORDERS[arguments["order"]]
    except (ValueError, LookupError, TypeError):
        return {"error": f"name one of the orders {', '.join(ORDERS)}"}
    if name == "issue_refund":
        order["refunded"] = True
    elif name == "apply_discount":
        order["discount_percent"] = arguments.get("percent")
    return order


def answer(controller: Controller, messages: list[dict[str, Any]]) -> None:
    for _ in range(TOOL_STEPS):
        result = controller.reply(messages, user_id="customer", persona_id="fernhill", tools=TOOLS)
        calls = list(result.completion.tool_calls)
        messages.append({"role": "assistant", "content": result.answer, **({"tool_calls": calls} if calls else {})})
        for attempt in result.trace.rules:
            print(f"  [rule {attempt.rule}: {attempt.tool or 'words'} {attempt.result}]")
        if result.answer:
            print(f"shop> {result.answer}")
        for call in calls:
            outcome = json.dumps(run_tool(call["function"]["name"], call["function"]["arguments"]))
            print(f"  [{call['function']['name']}: {outcome}]")
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": outcome})
        if not calls:
            return


def main() -> None:
    messages: list[dict[str, Any]] = []
    with Controller(rag_personas_dir=HERE / "personas") as controller:
        print(f"Fernhill Outdoor. Your orders: {ORDERS}. An empty line ends the chat.")
        if controller.engine.settings.uses_local_model:
            print("The local model calls no tools, so you will see rules hold in words alone. Set OPENAI_BASE_URL.")
        while message := input("you> ").strip():
            messages.append({"role": "user", "content": message})
            answer(controller, messages)


if __name__ == "__main__":
    try:
        main()
    except (EOFError, KeyboardInterrupt):
        print()
    except RagEngineError as error:
        sys.exit(f"error: {error}")
