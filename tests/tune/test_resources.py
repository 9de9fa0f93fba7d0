import pytest

from swathbench import InputError
from swathbench.platform.study.schema import Resources
from swathbench.tune.resources import Node, Request, choose_request


@pytest.mark.parametrize(
    ("asked", "nodes", "network", "expected", "slots"),
    [
        (Resources(), [Node(2, 0)], True, Request(1, 2, 0), 1),
        (Resources(), [Node(10, 0)], True, Request(1, 3, 0), 3),
        (Resources(), [Node(0, 0), Node(48, 4, 3)], True, Request(1, 4, 1), 12),
        (Resources(), [Node(16, 1)], False, Request(1, 4, 0), 4),
        (Resources(gpus=0), [Node(16, 1)], True, Request(1, 4, 0), 4),
        (Resources(gpus=0.1), [Node(16, 1)], True, Request(1, 1, 0.1), 10),
        (Resources(gpus=4, cpus=8), [Node(8, 2, 2)], True, Request(4, 2, 1), 1),
    ],
)
def test_requests(asked, nodes, network, expected, slots):
    request = choose_request(asked, nodes, network)
    assert (request, request.slots(nodes)) == (expected, slots)


@pytest.mark.parametrize("asked", [Resources(cpus=5), Resources(gpus=3)])
def test_what_no_node_can_give_is_refused(asked):
    with pytest.raises(InputError, match="can never give"):
        choose_request(asked, [Node(4, 1, 2)], network=True)
