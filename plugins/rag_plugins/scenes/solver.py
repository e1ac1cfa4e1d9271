"""The planner's process: one line of JSON in with a domain and a problem, one line out with a plan or an error.

It runs apart from the server because unified-planning takes seconds to import and keeps global state, and because
Fast Downward writes into its working directory. It ends when its input does.
"""

import json
import sys

from unified_planning.engines import PlanGenerationResultStatus as Status
from unified_planning.io import PDDLReader
from up_fast_downward import FastDownwardOptimalPDDLPlanner


def solve(domain: str, problem: str, timeout: float) -> dict[str, object]:
    result = FastDownwardOptimalPDDLPlanner().solve(PDDLReader().parse_problem_string(domain, problem), timeout=timeout)
    if result.plan is not None:
        return {"plan": [[step.action.name, *map(str, step.actual_parameters)] for step in result.plan.actions]}
    if result.status is Status.UNSOLVABLE_PROVEN:
        return {"plan": None}
    return {"error": f"Fast Downward gave up: {result.status.name.lower().replace('_', ' ')}"}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(solve(**json.loads(line))), flush=True)
