"""Builds each type of openmpi_test.go with Open MPI and reports what it finds.

Reads a JSON list of questions and writes a JSON list of answers.
"""

import base64
import json
import sys

from mpi4py import MPI


def build(r):
    op = r["Op"]
    if not r["Of"]:
        return getattr(MPI, op)
    members = [build(of) for of in r["Of"]]
    elem = members[0]
    count, block, stride = (r.get(k, 0) for k in ("Count", "BlockLen", "Stride"))
    if op == "contiguous":
        return elem.Create_contiguous(count)
    if op == "vector":
        return elem.Create_vector(count, block, stride)
    if op == "hvector":
        return elem.Create_hvector(count, block, stride)
    if op == "indexed":
        return elem.Create_indexed(r["Lens"], r["Disps"])
    if op == "hindexed":
        return elem.Create_hindexed(r["Lens"], r["Disps"])
    if op == "struct":
        return MPI.Datatype.Create_struct(r["Lens"], r["Disps"], members)
    if op == "resized":
        return elem.Create_resized(r.get("LB", 0), r.get("Extent", 0))
    order = MPI.ORDER_FORTRAN if r.get("Fortran") else MPI.ORDER_C
    return elem.Create_subarray(r["Sizes"], r["Subsizes"], r["Starts"], order)


def answer(q):
    t = build(q["Recipe"])
    # Moving the origin into the buffer makes room for negative displacements.
    moved = t.Create_hindexed([q["Count"]], [q["Origin"]]).Commit()
    source = base64.b64decode(q["Source"])
    packed = bytearray(moved.size)
    # mpi4py takes the count from the length of the buffer, which an extent of
    # exactly that length makes 1.
    whole = moved.Create_resized(0, len(source)).Commit()
    end = whole.Pack(source, packed, 0, MPI.COMM_SELF)
    return {
        "Size": t.size,
        "Extent": t.extent,
        "Bounds": [t.lb, t.ub],
        "TrueBounds": [t.true_lb, t.true_ub],
        "Packed": base64.b64encode(packed[:end]).decode(),
    }


json.dump([answer(q) for q in json.load(sys.stdin)], sys.stdout)
