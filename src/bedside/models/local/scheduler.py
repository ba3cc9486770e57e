"""Continuous batching: calls join the batch as they are made and leave it as they end, within the free memory.

transformers has continuous batching of its own, which does not serve here. It samples all rows from one generator, so
a seeded reply would depend on its neighbours, and a logits processor there cannot follow a grammar for each request.
Without the flash-attention package, it also lays all sequences end to end under one mask, at a cost that grows with
the square of the batch. perf/local_batches.py measures it beside this scheduler.
"""

import logging
from collections import deque
from typing import Any

from bedside.models.local.budget import KVBudget
from bedside.models.local.forward import ForwardPasses
from bedside.models.local.jobs import Job, advance, as_failure
from bedside.models.local.kv_cache import BatchCache, columns_for
from bedside.models.local.limits import AdaptiveLimit, PassSizes
from bedside.models.local.memory import is_out_of_memory
from bedside.models.local.prefill import Call, choose_group
from bedside.models.local.prefix_cache import PrefixCache, longest_match, packed

_log = logging.getLogger("bedside")

# A lack of memory reduces a pass to this many tokens before it reduces the batch, and to the fewest after that.
_SMALL_PASS_TOKENS, _FEWEST_PASS_TOKENS = 512, 32
_FEWEST_CACHED = 8
# A prompt that is read alone and whole needs no mask, which saves more than a cached prefix of this share would.
_NEGLIGIBLE_PREFIX = 1 / 16


class Scheduler:
    """Decides what each forward pass does: prefill a group of new prompts, or decode the batch."""

    def __init__(self, network: Any, inbox: deque[Job], sizes: PassSizes, cache_gb: float | None) -> None:
        self._network, self._inbox, self._sizes = network, inbox, sizes
        self._passes = ForwardPasses(network)
        layout = self._passes.layout()
        self._batch, self._prefixes, self._budget = BatchCache(layout), PrefixCache(), KVBudget(layout, cache_gb)
        self._batch_size, self._pass_tokens = AdaptiveLimit(sizes.batch_size), AdaptiveLimit(sizes.chunk_tokens)
        self._waiting: list[Call] = []
        # In the order of the batch's rows.
        self._running: list[Call] = []
        # The last of the running calls while their prefill is under way, and the tokens that each has yet to read.
        self._group: list[Call] = []
        self._unread = 0
        # The decoding steps that waiting calls have missed, summed, or None if the last pass was a prefill.
        self._missed_steps: int | None = None
        self._most_in_flight = 0
        self._has_conversations = False

    @property
    def jobs(self) -> list[Job]:
        """The jobs that it has taken from the inbox, and not ended."""
        return [call.job for call in (*self._running, *self._waiting)]

    def step(self) -> None:
        """Make one forward pass."""
        self._begin_jobs()
        try:
            if not self._group:
                self._admit()
            if self._group:
                self._prefill()
            elif self._running:
                self._decode()
            if not self._group:
                self._retire()
        except Exception as error:
            if not self._running:  # No call is to blame, so another attempt would end alike.
                raise
            self._recover(error.with_traceback(None))
        if not (self._running or self._waiting):
            self._batch.clear()  # Another model may need the memory.

    def release(self) -> None:
        """Drop every KV cache. The running calls wait again, and go on from their last token."""
        calls, self._running, self._group, self._unread = self._running, [], [], 0
        self._batch.clear()
        self._prefixes.shrink(0)
        self._wait_again(calls)

    def _begin_jobs(self) -> None:
        while self._inbox:
            job = self._inbox[0]
            try:
                self._waiting.append(Call(job, job.begin(self._network), self._sizes.chunk_tokens))
            except Exception as error:
                job.fail(error)
            self._inbox.popleft()
            self._has_conversations |= job.turn > 0
        self._waiting = [call for call in self._waiting if not call.job.future.done()]
        self._most_in_flight = max(self._most_in_flight, len(self._running) + len(self._waiting))

    def _admit(self) -> None:
        """Give rows of the batch to a group of waiting calls, if there is room and a prefill is due."""
        if not self._waiting or len(self._running) >= self._batch_size.now:
            return
        total, longest = self._memory(), max(self._batch.lengths, default=0)

        def free_rows(length: int) -> int:
            fitting = self._batch.most_rows(max(longest, length), self._budget.for_batch(total))
            # A lone call is tried however little memory there seems to be: there may be swap.
            return max(min(fitting, self._batch_size.now), 1) - len(self._running)

        # Conversations under way go before new ones, whose caches would evict theirs.
        first = max(self._waiting, key=lambda call: call.job.turn)
        if not self._is_prefill_due(min(free_rows(first.length), len(self._waiting))):
            return
        group = choose_group(
            first,
            [call for call in self._waiting if call is not first],
            cached=self._cached_length,
            most_rows=free_rows,
            most_tokens=min(self._sizes.group_tokens, self._pass_tokens.now),
            free_padding=self._sizes.overhead_tokens,
        )
        self._waiting = [call for call in self._waiting if call not in group]
        prefilled = [call.reusable for call in self._running]
        self._running += group
        self._make_room(max(longest, *(call.length for call in group)), total)
        self._unread = max(call.length - self._add_row(call, prefilled) for call in group)
        for call in group:
            self._prefixes.evict_last_turn(call.reusable)
        self._group, self._missed_steps = group, None

    def _is_prefill_due(self, ready: int) -> bool:
        """Whether to read prompts now, when this many could join the batch.

        A prefill holds up every running reply, and on a GPU it takes as long for one short prompt as for several. So
        calls gather until they have missed as many steps as the prefill would cost the others.
        """
        if ready < 1:
            return False
        if self._missed_steps is None:
            return True
        self._missed_steps += ready
        return self._missed_steps >= len(self._running)

    def _cached_length(self, call: Call) -> int:
        running = [each.reusable for each in self._running]
        return max(self._prefixes.match(call.reusable), longest_match(call.reusable, running).length)

    def _add_row(self, call: Call, prefilled: list[bytes]) -> int:
        """Give a call the next row of the batch, with its longest known prefix. Returns the length of that."""
        known, row = longest_match(call.reusable, prefilled)
        source = self._batch.states(row) if known else []
        if (kept := self._prefixes.match(call.reusable)) > known:
            known, source = kept, self._prefixes.states(call.reusable)
        is_one_pass = len(self._running) == len(prefilled) + 1 and call.length <= self._pass_tokens.now
        if is_one_pass and known < _NEGLIGIBLE_PREFIX * call.length:
            known = 0
        self._batch.add(call.length, [block[:, :, :known] for block in source])
        if not call.generation.tokens:
            call.job.cached_tokens = known
        return known

    def _prefill(self) -> None:
        """Read the group's next chunk. A row with fewer tokens to read than the others reads some cached ones again."""
        count = self._chunk_length()
        tokens = [call.last_tokens(self._unread)[:count] for call in self._group]
        logits = self._passes.run(self._batch, tokens, self._unread - count)
        # The logits in the middle of a prompt are of no use.
        if count == self._unread:
            advance([(call.job, call.generation) for call in self._group], logits)
            self._group = []
        self._unread -= count

    def _chunk_length(self) -> int:
        most = min(self._pass_tokens.now, *(call.chunk_tokens for call in self._group))
        return min(self._unread, max(most // len(self._group), 1))

    def _decode(self) -> None:
        if not self._batch.holds(len(self._running), max(self._batch.lengths)):
            total = self._memory()
            self._preempt(self._budget.for_batch(total))
            self._make_room(max(self._batch.lengths), total)
        self._batch.extend()
        logits = self._passes.run(self._batch, [call.generation.tokens[-1:] for call in self._running])
        advance([(call.job, call.generation) for call in self._running], logits)
        self._missed_steps = self._missed_steps or 0

    def _memory(self) -> int:
        return self._budget.total(held=self._batch.positions + self._prefixes.positions)

    def _preempt(self, positions: int) -> None:
        """Send the shortest calls back to wait, until the rest can grow within this many positions."""
        while len(self._running) > max(positions // columns_for(max(self._batch.lengths)), 1):
            self._wait_again([self._remove_row(self._batch.lengths.index(min(self._batch.lengths)))])

    def _make_room(self, longest: int, total: int) -> None:
        """Resize the batch's cache, if the running calls do not fit in it."""
        needed, columns = len(self._running), columns_for(longest)
        if self._batch.holds(needed, longest):
            return
        expected = min(max(self._most_in_flight, 2 * needed - 1), self._batch_size.now)
        rows = max(needed, min(expected, self._budget.for_batch(total) // columns))
        self._prefixes.shrink(max(self._budget.for_cache(total, rows * columns), longest))
        self._batch.resize(rows, longest)

    def _retire(self) -> None:
        """Take the calls that have ended out of the batch, and put their keys and values into the prefix cache."""
        ended = [row for row, call in enumerate(self._running) if call.job.future.done()]
        if not ended:
            return
        # The budget shrinks with the batch, so that a lack of memory does not come back at once.
        share = self._batch_size.now / self._batch_size.largest
        positions = int(share * self._budget.for_cache(self._memory(), self._batch.positions))
        for row in reversed(ended):
            # The cache of a reply that failed may hold no numbers.
            if self._running[row].generation.finish:
                self._batch_size.count_reply()
                self._pass_tokens.count_reply()
                self._keep(row, positions)
            self._remove_row(row)

    def _keep(self, row: int, positions: int) -> None:
        call, length = self._running[row], self._batch.lengths[row]
        # Nothing says which replies will have a next turn. The cases in flight may, each with more than one chat.
        most = max(self._most_in_flight * (2 if self._has_conversations else 1), _FEWEST_CACHED)
        # Only the user forbids keeping the newest.
        if self._budget.cache_limit is None or length <= self._budget.cache_limit:
            positions = max(positions, length)
        tokens, prompt_length = packed(call.tokens[:length]), len(call.generation.prompt)
        try:
            self._prefixes.add(tokens, self._batch.states(row), prompt_length, most=most, positions=positions)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self._prefixes.shrink(self._prefixes.positions // 2)

    def _remove_row(self, row: int) -> Call:
        self._batch.remove(row)
        self._running[row], self._running[-1] = self._running[-1], self._running[row]
        return self._running.pop()

    def _wait_again(self, calls: list[Call]) -> None:
        for call in calls:
            call.restart()
        self._waiting[:0] = calls

    def _recover(self, error: Exception) -> None:
        """After a pass has failed, try smaller passes and then smaller batches, until the call at fault stands alone.

        If that one ran out of memory, it is prefilled in still smaller chunks. Otherwise it fails.
        """
        failure, lacks_memory = str(as_failure(error)).capitalize(), is_out_of_memory(error)
        pass_tokens = len(self._group) * self._chunk_length() if self._group else 0
        if lacks_memory and pass_tokens > max(_SMALL_PASS_TOKENS, len(self._group)):
            # The pass wrote only to the group's own rows, so it can simply be made again.
            self._pass_tokens.halve(pass_tokens)
            _log.warning("%s; going on with %d tokens of prompts in a pass.", failure, self._pass_tokens.now)
            return
        calls = [call for call in self._running if not call.job.future.done()]
        # A lone call may lack the memory that its cache has set aside for later ones.
        rows = self._batch.rows if lacks_memory and len(calls) == 1 else len(calls)
        self.release()
        if rows > 1:
            self._batch_size.halve(rows)
            _log.warning("%s; going on with batches of %d.", failure, self._batch_size.now)
        elif calls and lacks_memory and calls[0].chunk_tokens > _FEWEST_PASS_TOKENS:
            calls[0].chunk_tokens = min(calls[0].chunk_tokens, _SMALL_PASS_TOKENS) // 2
        elif calls:
            calls[0].job.fail(error)
