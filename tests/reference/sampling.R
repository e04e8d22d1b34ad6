# Writes sampling.json: errors for time series and surveys from sandwich, survey and quantreg.
# Run it from this folder with Rscript.
suppressMessages({library(quantreg); library(sandwich); library(survey); library(jsonlite)})
set.seed(17)
n <- 240
d <- data.frame(t = 1:n, stratum = rep(1:12, each = 20), psu = rep(1:2, each = 10, times = 12),
                three = sample(3, n, TRUE), firm = rep(1:24, each = 10), year = rep(1:10, 24))
d$x <- round(as.numeric(arima.sim(list(ar = 0.6), n)) + rnorm(10)[d$year], 5)
d$z <- round(rnorm(n) + rnorm(24)[d$firm] + rnorm(10)[d$year], 5)
d$y <- round(d$x + d$z + as.numeric(arima.sim(list(ar = 0.6), n)) + rnorm(10)[d$year], 5)
d$w <- round(runif(n, 20, 90), 3)
errors <- function(v) unname(sqrt(diag(v)))

plain <- lm(y ~ x + z, d)
weighted <- lm(y ~ x + z, d, weights = w)
design <- function(ids) svydesign(ids, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
mean_errors <- list(
  hac = errors(NeweyWest(plain, lag = 4, prewhite = FALSE)),
  hac_adjusted = errors(NeweyWest(weighted, lag = 7, prewhite = FALSE, adjust = TRUE)),
  driscoll_kraay = errors(vcovPL(plain, cluster = ~firm + year, lag = 2, adjust = FALSE)),
  two_way = errors(vcovCL(plain, cluster = ~firm + year)),
  strata = errors(vcov(svyglm(y ~ x + z, design(~psu)))),
  strata_of_rows = errors(vcov(svyglm(y ~ x + z, design(~1)))),
  domain = errors(vcov(svyglm(y ~ x + z, subset(design(~three), three < 3 | stratum > 6))))
)

# Weights are rounded as in a survey's files, and R is given the rounded ones.
weights_of <- function(...) round(weights(as.svrepdesign(...), "analysis"), 4)
signs <- 2 * hadamard(15) - 1
steps <- signs[2 + (1:n) %% 15, ] - signs[2 + (2:(n + 1)) %% 15, ]
schemes <- list(
  brr = list(weights_of(design(~psu), "BRR"), type = "BRR"),
  fay = list(weights_of(design(~psu), "Fay", fay.rho = 0.3), type = "Fay", rho = 0.3),
  sdr = list(round(d$w * (1 + 2^-1.5 * steps), 4), type = "successive-difference"),
  bootstrap = list(weights_of(design(~1), "subbootstrap", replicates = 20), type = "bootstrap"),
  jk1 = list(weights_of(svydesign(~year, weights = ~w, data = d), "JK1"), type = "JK1", scale = 0.9)
)
replicates <- lapply(schemes, function(scheme) {
  under <- function(fit, mse) {
    arguments <- list(repweights = scheme[[1]], weights = ~w, data = d, mse = mse)
    made <- do.call(svrepdesign, c(arguments, scheme[-1]))
    list(errors = errors(vcov(withReplicates(made, fit))), df = degf(made))
  }
  quantile <- function(w, data) coef(rq(y ~ x + z, 0.7, cbind(data, v = w), weights = v))
  mean <- function(w, data) coef(lm(y ~ x + z, cbind(data, v = w), weights = v))
  list(weights = unname(scheme[[1]]), quantile = under(quantile, FALSE),
       mse = under(quantile, TRUE), mean = under(mean, FALSE))
})
write_json(list(data = as.list(d), mean = mean_errors, replicates = replicates), "sampling.json",
           digits = NA, auto_unbox = TRUE)
