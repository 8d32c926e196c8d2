"""A virtual clock, and processes whose threads are greenlets that give way at every port call."""

import math
from concurrent.futures import Future
from heapq import heappop, heappush
from itertools import count

from greenlet import GreenletExit, getcurrent, greenlet

EPOCH_S = 1_700_000_000


class Thread(greenlet):
    process = None
    ticket = None
    """Of its one valid entry in the agenda."""


class Scheduler:
    """Also the protocol's `Clock`."""

    def __init__(self, chance):
        self.chance = chance
        self.now = 0.0
        self.traps = {}
        """By port call: what happens, once, to the next process that makes it."""
        self.trace = None
        self._agenda = []
        self._tickets = count()
        self._threads = []
        self._limit = 0.0
        self._main = getcurrent()

    def monotonic(self):
        return self.now

    def time(self):
        return EPOCH_S + self.now

    def note(self, who, what):
        if self.trace is not None:
            self.trace.append(f"{self.now:8.4f} {who:10} {what}")

    def later(self, delay_s, action):
        heappush(self._agenda, (self.now + delay_s, next(self._tickets), action))

    def spawn(self, process, body):
        thread = Thread(body, self._main)
        thread.process = process
        self._threads.append(thread)
        self.resume(thread, self.now)
        return thread

    def resume(self, thread, when):
        thread.ticket = next(self._tickets)
        heappush(self._agenda, (when, thread.ticket, thread))

    def sleep(self, seconds):
        thread, until = getcurrent(), self.now + seconds
        if thread is self._main:
            self.run(seconds)
        elif self._agenda and thread.process.frozen_until <= until < min(self._agenda[0][0], self._limit):
            self.now = until
        else:
            self.resume(thread, until)
            self._main.switch()

    def run(self, seconds):
        agenda = self._agenda
        limit = self._limit = self.now + seconds
        while agenda and agenda[0][0] <= limit:
            self.now, ticket, entry = heappop(agenda)
            if type(entry) is not Thread:
                entry()
            elif ticket == entry.ticket:
                if entry.process.frozen_until <= self.now:
                    entry.switch()
                elif entry.process.alive:
                    self.resume(entry, entry.process.frozen_until + self.chance.random() / 100)
        self.now = limit

    def close(self):
        for thread in self._threads:
            thread.process.alive = False
            thread.throw()
        self._threads.clear()
        self._agenda.clear()
        self.traps.clear()


class Process:
    def __init__(self, scheduler, name):
        self.scheduler = scheduler
        self.name = name
        self.alive = True
        self.frozen_until = 0.0
        self.deaf_until = 0.0
        """Until then its polls are empty, as when the vnodes are slow or out of the adapter's reach."""
        self.source = None

    def at(self, point, detail=""):
        """A port call is on its way: a trap may spring, and other threads run."""
        if not self.alive:
            raise GreenletExit
        scheduler = self.scheduler
        if scheduler.trace is not None:
            scheduler.note(self.name, f"{point} {detail}")
        if point in scheduler.traps:
            scheduler.traps.pop(point)(self)
        scheduler.sleep(scheduler.chance.random() / 200)

    def kill(self):
        self.scheduler.note(self.name, "is killed")
        self.alive = False
        self.frozen_until = math.inf
        if self.source:
            self.source.freeze()

    def freeze(self, seconds):
        self.scheduler.note(self.name, f"freezes for {seconds:.2f} s")
        self.frozen_until = max(self.frozen_until, self.scheduler.now + seconds)
        if self.source:
            self.source.freeze()
            self.scheduler.later(seconds, self._thaw)

    def _thaw(self):
        if self.source and self.frozen_until <= self.scheduler.now:
            self.source.thaw()

    def in_parallel(self, there, here):
        """What `bridge.mirror.parallel` does with a real thread."""
        result = Future()

        def body():
            try:
                result.set_result(there())
            except Exception as error:
                result.set_exception(error)

        thread = self.scheduler.spawn(self, body)
        try:
            here()
        finally:
            while self.alive and not thread.dead:
                self.scheduler.sleep(0.002)
        if not self.alive:
            raise GreenletExit
        return result.result()

    def start(self, loop):
        """What `bridge.service.threads` does with a real thread."""
        scheduler = self.scheduler
        woken = waiting = False

        def wake():
            nonlocal woken, waiting
            woken = True
            if waiting:
                waiting = False
                scheduler.resume(thread, scheduler.now + scheduler.chance.random() / 500)

        def body():
            nonlocal woken, waiting
            hurried, since = 0, None
            while not loop.done:
                woken = False
                wait_s = loop.step()
                hurried, since = hurried + 1 if since == scheduler.now else 0, scheduler.now
                assert hurried < 1000, f"{loop.name} spins"
                if wait_s > 0 and not woken and not loop.done:
                    waiting = True
                    # Rounding could otherwise leave a wait that never moves the clock.
                    scheduler.sleep(wait_s + 1e-6)
                    waiting = False

        loop.wake.set = wake
        thread = scheduler.spawn(self, body)
