# A generator of scikit-learn's handwritten digits.
recipe: flow
preset: demo
