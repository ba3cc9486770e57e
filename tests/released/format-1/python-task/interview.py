from bedside import Case, Metric, Score, Task


class Interview(Task):
    name = "interview"
    access = "open"
    metrics = {"accuracy": Metric.mean("correct")}

    def cases(self):
        for index in range(2):
            yield Case(id=index, input=f"Patient {index}", reference=f"w{index}x2" if index % 5 else "other")

    async def solve(self, case, models):
        chat = models.candidate.chat(system="Take a history, one question at a time, and then conclude.")
        for turn in range(3):
            chat.say(f"{case.input}, turn {turn} [say:w{case.id}x{turn}]")
            reply = await chat.reply()
        return reply.text

    def score(self, result, reference):
        return Score(answer=result or None, tally={"correct": result == reference})
