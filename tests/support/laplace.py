"""A response, as a plug-in would write it: nothing else knows of it."""

from scipy.stats import laplace

from latentfit import LOG, Parameter
from latentfit.responses.base import Response


class Laplace(Response):
    name = "laplace"
    description = "For ratings with rare wild slips."
    method = "Each rating was scored as the prediction plus Laplace noise."
    parameters = (Parameter("spread", (0.01, 0.5), "The size of the noise.", scale=LOG),)

    def log_likelihood(self, prediction, series, parameters):
        return laplace.logpdf(series.ratings, prediction.expectancy, parameters["spread"])

    def cdf(self, prediction, series, parameters):
        return laplace.cdf(series.ratings, prediction.expectancy, parameters["spread"])

    def quantile(self, prediction, series, parameters, at):
        return laplace.ppf(at, prediction.expectancy, parameters["spread"]).clip(0, 1)
