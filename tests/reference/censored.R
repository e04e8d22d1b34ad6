# Records quantreg's crq and nlrq on simulated data: Rscript tests/reference/censored.R
suppressMessages({ library(quantreg); library(survival); library(jsonlite) })
options(warn = -1)
set.seed(19)
short <- function(x) signif(x, 6)

n <- 200
trial <- data.frame(x = short(runif(n)), z = short(rnorm(n)), w = round(runif(n, 1, 4)))
latent <- with(trial, 1 + x + z / 2 + (0.5 + x / 2) * rnorm(n))
limit <- rnorm(n, 2.3, 1)
trial <- transform(trial, time = short(pmin(latent, limit)), dead = latent <= limit)
grid <- 1:99 / 100
taus <- 1:6 / 10

walk <- function(method, side, weighted) {
  formula <- if (side == "right") "Surv(time, dead) ~ x + z" else 'Surv(-time, dead, type = "left") ~ x + z'
  at <- if (side == "right") taus else rev(1 - taus)
  fit <- function(d) {
    # At a few levels, Portnoy's method with weights differs from itself on repeated rows.
    if (weighted && method == "Portnoy") d <- d[rep(1:n, d$w), ]
    if (weighted && method != "Portnoy") crq(as.formula(formula), data = d, weights = w, method = method, grid = grid)
    else crq(as.formula(formula), data = d, method = method, grid = grid)
  }
  # Peng-Huang depends on R's rounding, so it is recorded for other orders of the rows too.
  orders <- lapply(1:8, function(k) unname(t(coef(fit(trial[if (k > 1) sample(n) else 1:n, ]), at))))
  # Portnoy keeps only the grid's step, and reports the levels that it took.
  levels <- fit(trial)$sol[1, ]
  levels <- if (method == "PengHuang") grid else sort(if (side == "right") levels else 1 - levels)
  list(
    formula = formula, method = method, weighted = weighted, tau = at, grid = levels,
    coefs = if (method == "PengHuang") orders else orders[1]
  )
}
cases <- expand.grid(method = c("PengHuang", "Portnoy"), side = c("right", "left"),
                     weighted = c(FALSE, TRUE), stringsAsFactors = FALSE)
walks <- unname(Map(walk, cases$method, cases$side, cases$weighted))

months <- data.frame(time = ceiling(trial$time * 12), dead = trial$dead, w = trial$w)
curve <- survfit(Surv(time, dead) ~ 1, months, weights = w)
kaplan_meier <- list(time = curve$time, reached = 1 - curve$surv)

powell <- lapply(1:12, function(k) {
  n <- c(40, 80, 120)[1 + k %% 3]
  d <- data.frame(x = short(rnorm(n)), z = short(runif(n)))
  side <- if (k %% 2) "left" else "right"
  d$point <- if (k > 8) round(runif(n, -0.5, 0.5), 1) else 0
  y <- short(d$x + d$z + rt(n, 4) - (side == "right"))
  d$y <- if (side == "left") pmax(y, d$point) else pmin(y, d$point)
  tau <- c(0.5, 0.75)[1 + (k %% 4 > 1)]
  tau <- if (side == "left") tau else 1 - tau
  coef <- coef(crq(Curv(y, point, ctype = side) ~ x + z, data = d, tau = tau, method = "Powell"))
  list(data = d, side = side, tau = tau, coef = unname(coef))
})

standard <- list(
  list("y ~ SSlogis(x, A, mid, scal)", c(A = 10, mid = 5, scal = 1), c(A = 8, mid = 4, scal = 2)),
  list("y ~ SSmicmen(x, Vm, K)", c(Vm = 10, K = 2), c(Vm = 5, K = 5)),
  list("y ~ SSasymp(x, A, R0, lrc)", c(A = 10, R0 = 1, lrc = -1), c(A = 8, R0 = 0, lrc = 0)),
  list("y ~ a * exp(-b * x)", c(a = 10, b = 0.3), c(a = 5, b = 1)),
  list("y ~ a * x^b", c(a = 2, b = 0.7), c(a = 1, b = 1)),
  list("y ~ A * exp(-b * exp(-k * x))", c(A = 10, b = 5, k = 0.6), c(A = 8, b = 3, k = 0.4)),
  list("y ~ low + (top - low) / (1 + (ec / x)^h)", c(low = 1, top = 10, ec = 4, h = 3), c(low = 0, top = 8, ec = 5, h = 2)),
  list("y ~ a * exp(-(x - m)^2 / (2 * s^2))", c(a = 10, m = 5, s = 1.5), c(a = 7, m = 4, s = 2)),
  list("y ~ a * exp(-b * x) + c * exp(-d * x)", c(a = 20, b = 2, c = 6, d = 0.15), c(a = 15, b = 1.5, c = 4, d = 0.1)),
  list("y ~ a + b * sin(f * x + p)", c(a = 5, b = 3, f = 1.2, p = 0.5), c(a = 4, b = 2, f = 1.1, p = 0.8))
)
curves <- lapply(standard, function(own) {
  formula <- as.formula(own[[1]])
  d <- data.frame(x = short(runif(80, 0.1, 10)))
  d$y <- short(c(eval(formula[[3]], c(d, as.list(own[[2]])))) + 0.3 * rt(80, 5))
  losses <- sapply(c(0.25, 0.5, 0.9), function(tau) {
    r <- c(residuals(nlrq(formula, d, start = as.list(own[[3]]), tau = tau)))
    sum(r * (tau - (r < 0)))
  })
  list(formula = own[[1]], start = as.list(own[[3]]), data = d, tau = c(0.25, 0.5, 0.9), loss = losses)
})

script <- sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))
write_json(
  list(quantreg = format(packageVersion("quantreg")), trial = trial, walks = walks,
       kaplan_meier = kaplan_meier, powell = powell, curves = curves),
  sub("R$", "json", script), digits = I(13), auto_unbox = TRUE, dataframe = "columns"
)
