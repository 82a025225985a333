"""Right answers to the questions of `guided` about points, from the last message alone."""

import json
import math
import re


def right_answer(question):
    if sum_ := re.fullmatch(r"(-?\d+) ([-+/]) (-?\d+) =", question):
        left, right = int(sum_[1]), int(sum_[3])
        result = left // right if sum_[2] == "/" else left + int(f"{sum_[2]}1") * right
        return {"result": result}
    if power := re.match(r"(\d+) is (\d+) to what power", question):
        return {"result": round(math.log(int(power[1]), int(power[2])))}
    if key := re.search(r"(\w[\w +-]*) never turns back\.", question):
        return {"key": key[1]}
    kinds = {"regular rows": "rows", "one after": "consecutive", "mixed": "interleaved"}
    return {"kind": next(kind for words, kind in kinds.items() if words in question)}


def careful(request):
    """For the scripted server."""
    return json.dumps(right_answer(request["messages"][-1]["content"]))
