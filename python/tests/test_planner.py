import random
import signal
import threading

import pytest

import tensormem as tm

CHAIN = [(0, 2, 100), (1, 3, 50), (2, 4, 100)]


def hard_problem():
    dice = random.Random(1)
    starts = (dice.randrange(100) for _ in range(400))
    return [(start, start + dice.randrange(1, 30), dice.randrange(1, 999)) for start in starts]


def test_a_plan_is_verified():
    plan = tm.plan(CHAIN)
    assert (plan.arena, plan.lower_bound, plan.optimal) == (150, 150, True)
    assert tm.verify(CHAIN, plan.offsets) == 150
    assert tm.plan(CHAIN, planner="Bump").arena == 250
    assert tm.plan([]).arena == 0
    with pytest.raises(tm.InvalidDataError):
        tm.verify(CHAIN, [0, 0, 0])
    with pytest.raises(tm.InvalidArgumentError, match="3 buffers have 2 offsets"):
        tm.verify(CHAIN, [0, 100])


def test_constraints_reach_the_planner():
    buffers = [
        tm.Lifetime(0, 9, 100, offset=0, gaps=[tm.Gap(2, 4)]),
        tm.Lifetime(2, 4, 100),
        tm.Lifetime(0, 9, 10, alignment=64),
        tm.Lifetime(0, 1, 10, alias_of=0, alias_offset=30),
    ]
    assert tm.plan(buffers).offsets == [0, 0, 128, 30]


def test_sizes_have_64_bits():
    assert tm.plan([(0, 1, 3 << 30)] * 3).arena == 9 << 30
    for size in [-1, 2**64, 2**63 - 1]:
        with pytest.raises(tm.InvalidArgumentError):
            tm.plan([(0, 1, size)] * 3, alignment=64)


def test_a_misfit_names_its_buffers():
    with pytest.raises(tm.DoesNotFitError, match="logits") as caught:
        tm.plan([tm.Lifetime(0, 1, 100, "logits")], capacity=99)
    assert not caught.value.undecided


def test_progress_can_finish_or_raise():
    buffers, forever = hard_problem(), {"alignment": 7, "time_limit_seconds": 1000}
    plan = tm.plan(buffers, progress=lambda state: state.arena > 0, **forever)
    assert tm.verify(buffers, plan.offsets) == plan.arena
    with pytest.raises(ZeroDivisionError):
        tm.plan(buffers, progress=lambda _: 1 / 0, **forever)


def test_ctrl_c_stops_the_search():
    main, sent = threading.get_ident(), []

    def interrupt(_):
        if not sent:
            sent.append(signal.pthread_kill(main, signal.SIGINT))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tm.plan(hard_problem(), progress=interrupt, alignment=7, time_limit_seconds=1000)
    finally:
        signal.signal(signal.SIGINT, before)
