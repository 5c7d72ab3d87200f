"""A user's recipe whose model needs a second module and a data file."""

from rounding import rounded

from trainwright import Recipe, Step


def make(config, context):
    (context.output / "rate").write_text("1.19")


def evaluate(config, context):
    return {"price": Model(context.inputs["model"]).predict([{"net": 1}])[0]["gross"]}


class Model:
    def __init__(self, folder):
        self.rate = float((folder / "rate").read_text())

    def predict(self, records):
        return [{"gross": rounded(record["net"] * self.rate)} for record in records]


steps = [Step("model", make), Step("evaluate", evaluate, inputs=["model"])]
recipe = Recipe("prices", steps, load=Model, metric="price")
