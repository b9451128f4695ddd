"""Concurrent clients take a test on real Redis servers while workers and nodes are killed, or a primary fails over."""

import logging
import multiprocessing
import secrets
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from math import inf
from multiprocessing.connection import Client, Listener

import numpy as np

import tempocat
from tempocat import Operations, SessionManager, StoreUnavailableError
from tests.support import exams, servers

_NEW = exams.bank(100, seed=1, prefix="new")
TRUTH = exams.by_id(exams.bank(500) + _NEW)
EXAM = exams.exam(exams.bank(500) + exams.blanked(_NEW), store={"disposable": False}, exposure={"max_rate": 0.3})
_SESSIONS = "tempocat:*:sessions:*"  # each of these hashes has one placeholder besides
_WORKERS = 3
_PATIENCE = 120.0  # seconds that one call may go unanswered
_LOST = (OSError, EOFError, multiprocessing.AuthenticationError)


class Worker:
    """A process with a manager, which answers calls on a loopback port."""

    def __init__(self, url):
        self._url, self._key, self._address = url, secrets.token_bytes(16), ("127.0.0.1", servers.free_port())
        self.start()

    def start(self):
        arguments = self._url, self._address, self._key
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments, daemon=True)
        self._process.start()

    def connect(self):
        if (self._process.exitcode or 0) > 0:
            raise RuntimeError("a worker failed by itself")
        return Client(self._address, authkey=self._key)

    def wait(self):
        servers.eventually(self.connect, _PATIENCE, _LOST).close()

    def kill(self):
        self._process.kill()
        self._process.join()


class Clients:
    """Each call goes to a worker at random, and is sent again until one acknowledges it."""

    def __init__(self, workers, responses):
        self._workers, self._lock, self._next, self.wanted = workers, threading.Lock(), 0, responses
        self.acknowledged, self.resent, self.sent, self.last_steps = 0, 0, {}, {}
        self.longest_wait = 0.0

    def run(self):
        with ExitStack() as stack:
            connections = {}
            stack.callback(lambda: [each.close() for each in connections.values()])
            while self.acknowledged < self.wanted:
                with self._lock:
                    self._next += 1
                    person, generator = f"examinee-{self._next}", np.random.default_rng(self._next)
                self._take_test(person, generator, connections)

    def _take_test(self, person, generator, connections):
        ability, dice = generator.normal(), generator.spawn(1)[0]
        step, self.sent[person] = self._call(connections, dice, "start", person), []
        while step.item:
            answer = step.item.id, *exams.reply(TRUTH[step.item.id], ability, generator)
            step = self._call(connections, dice, "respond", step.session, *answer)
            self.sent[person].append(answer)
            with self._lock:
                self.acknowledged += 1
        self.last_steps[person] = step

    def _call(self, connections, dice, *request):
        start = time.monotonic()
        while time.monotonic() < start + _PATIENCE:
            worker, reply = self._workers[dice.integers(len(self._workers))], None
            try:
                if worker not in connections:
                    connections[worker] = worker.connect()
                connections[worker].send(request)
                reply = connections[worker].recv()
            except _LOST as error:
                if worker not in connections:
                    continue
                connections.pop(worker).close()
                reply = StoreUnavailableError(error)
            if not isinstance(reply, Exception):
                with self._lock:
                    self.longest_wait = max(self.longest_wait, time.monotonic() - start)
                return reply
            if not isinstance(reply, StoreUnavailableError):
                raise reply
            with self._lock:
                self.resent += 1
            time.sleep(0.1)
        raise TimeoutError(f"{request} was not acknowledged in {_PATIENCE} s")


def storm(folder, responses, clients, worker_kills, node_kills):
    """Counts by name. Those that begin with "Fault" must be 0. Raises `MismatchError` if the replay differs."""
    with servers.cluster(folder) as nodes, ExitStack() as stack:
        url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in nodes)
        workers = stack.enter_context(_serving(url))
        crowd, kills = Clients(workers, responses), Counter()
        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(crowd.run) for _ in range(clients)]
            for share, victim in sorted(
                [*_turns(workers, worker_kills, 0.5), *_turns(nodes, node_kills, 0.4)], key=lambda turn: turn[0]
            ):
                while crowd.acknowledged < share * responses and not any(each.done() for each in running):
                    time.sleep(0.01)
                victim.kill()
                kills[type(victim)] += not all(each.done() for each in running)
                victim.start()
            for each in running:
                each.result()
        figures = {
            "Concurrent clients": clients,
            "Workers killed": kills[Worker],
            "Nodes killed": kills[servers.RedisServer],
            "Calls sent again": crowd.resent,
            "Responses acknowledged": crowd.acknowledged,
            "Sessions by node": [_sessions_on(node) for node in nodes],
        }
        with _opened(url, background=False) as exam:
            return figures | _checks(exam, crowd, folder / "backup")


def failover(folder, group, fault, responses, clients):
    """As `storm`, with `fault(group)` befalling a `servers.Replicated` a third of the way through."""
    with _serving(group.url) as workers:
        crowd = Clients(workers, inf)
        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(crowd.run) for _ in range(clients)]
            try:
                servers.eventually(lambda: crowd.acknowledged > responses / 3, _PATIENCE)
                fault(group)
            finally:
                crowd.wanted = crowd.acknowledged + 2 * responses / 3
            for each in running:
                each.result()
        figures = {"Responses acknowledged": crowd.acknowledged, "Longest wait, s": round(crowd.longest_wait, 1)}
        with _opened(group.url, background=False) as exam:
            return figures | _checks(exam, crowd, folder / "backup")


@contextmanager
def _serving(url):
    _opened(url, background=False).close()
    with ExitStack() as stack:
        workers = [Worker(url) for _ in range(_WORKERS)]
        for worker in workers:
            stack.callback(worker.kill)
        for worker in workers:
            worker.wait()
        yield workers


def _turns(victims, kills, offset):
    """Each kill, with the share of the responses after which it comes."""
    return [((number + offset) / kills, victims[number % len(victims)]) for number in range(kills)]


def _sessions_on(node):
    return servers.eventually(lambda: sum(node.client.hlen(key) - 1 for key in node.client.keys(_SESSIONS)))


def _checks(exam, crowd, backup):
    items, operations = exam.items(), Operations(exam)
    results = {result.person: result for result in operations.log.results()}
    sent = Counter((person, *answer) for person, answers in crowd.sent.items() for answer in answers)
    stored = Counter(
        (person, each.item, each.answer, each.seconds) for person in results for each in results[person].responses
    )
    by_item = Counter(item for _, item, _, _ in sent.elements())
    operations.backup(backup)
    replayed = {
        row[0]: row[1:]
        for row in tempocat.replay(EXAM, backup).scores.select("person", "ability", "standard_error", "score").rows()
    }
    told = {
        person: (step.ability, step.standard_error, results[person].score) for person, step in crowd.last_steps.items()
    }
    return {
        "Bank versions published meanwhile": len(exam.version_history.versions) - 1,
        "Scores replayed": len(replayed),
        "Fault: responses lost": (sent - stored).total(),
        "Fault: responses doubled or never sent": (stored - sent).total(),
        "Fault: items that calibration miscounts": sum(item.responses != by_item[item.id] for item in items),
        "Fault: scores that differ from their replay": sum(told[person] != replayed.get(person) for person in told),
    }


def _opened(url, **options):
    return servers.eventually(lambda: SessionManager.open(EXAM, url, **options), _PATIENCE, (StoreUnavailableError,))


def _serve(url, address, key):
    logging.getLogger("tempocat").addFilter(lambda record: bool(record.exc_info))  # outages are expected here
    exam = _opened(url)
    with Listener(address, backlog=128, authkey=key) as listener:
        while True:
            with suppress(*_LOST):
                threading.Thread(target=_answer, args=(exam, listener.accept()), daemon=True).start()


def _answer(exam, connection):
    with connection, suppress(*_LOST):
        while True:
            method, *arguments = connection.recv()
            try:
                reply = getattr(exam, method)(*arguments)
            except Exception as error:
                reply = error
            connection.send(reply)
