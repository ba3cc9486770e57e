"""A chat of fourteen turns, and then a prompt that grows over three."""

from bedside import Case, Metric, Score, Task

NOTE = "Day {0}: the patient slept well, ate a little, and walked {0}0 metres along the corridor with one helper. "


class Rounds(Task):
    name = "rounds"
    access = "open"
    metrics = {"accuracy": Metric.mean("correct")}

    def cases(self):
        yield Case(id="1", input="A hip was replaced.", reference="home")

    async def solve(self, case, models):
        chat = models.candidate.chat(system=case.input)
        for day in range(14):
            chat.say(f"Day {day}. [say:stay]")
            await chat.reply()
        for days in (3, 4, 5):
            notes = "".join(map(NOTE.format, range(days)))
            reply = await models.candidate.ask(f"After {days} days: {notes}[say:home]", step=f"decision-{days}")
        return reply.text

    def score(self, result, reference):
        return Score(answer=result, tally={"correct": result == reference})
