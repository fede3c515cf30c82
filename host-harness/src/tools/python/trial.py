"""Exits with an error unless every library imports and calculates."""

import importlib
import io

import matplotlib.figure
import numpy
import pandas
import scipy.linalg
import sklearn.linear_model
import statsmodels.api

for name in ("bokeh.plotting", "openpyxl", "pyarrow", "seaborn"):
    importlib.import_module(name)

table = pandas.DataFrame({"x": [1.0, 2.0, 3.0], "y": [2.0, 4.0, 6.0]})
table = pandas.read_parquet(io.BytesIO(table.to_parquet()))
x, y = table[["x"]].to_numpy(), table["y"].to_numpy()
slopes = [
    scipy.linalg.lstsq(x, y)[0][0],
    statsmodels.api.OLS(y, x).fit().params[0],
    sklearn.linear_model.LinearRegression().fit(x, y).coef_[0],
]
if not numpy.allclose(slopes, 2.0):
    raise SystemExit(f"a trial regression gave slopes of {slopes}, not 2")
matplotlib.figure.Figure().savefig(io.BytesIO(), format="png")
