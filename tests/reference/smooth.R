# The objective that rqss reaches, worked out from its coefficients, on seeded problems.
# Rscript smooth.R [COUNT] [FILE]
suppressMessages(library(quantreg))
given <- commandArgs(TRUE)
constraints <- c("N", "I", "D", "V", "C", "VI", "VD", "CI", "CD")

one <- function(seed) {
  set.seed(seed)
  n <- 30
  d <- data.frame(x = round(runif(n, 0, 3), 1 + seed %% 3), v = round(runif(n), 2), z = round(rnorm(n), 2))
  d$y <- round(sin(2 * d$x) + d$v^2 + d$z + rt(n, 3) / 3, 3)
  d$w <- if (seed %% 4 == 0) sample(3, n, TRUE) else rep(1, n)
  tau <- sample(c(0.1, 0.5, 0.85), 1)
  lambda <- signif(10^runif(2, -2, 1), 2)
  names <- if (seed %% 2) "x" else c("x", "v")
  shapes <- c(constraints[1 + seed %% 9], sample(constraints, 1))
  terms <- sprintf('qss(%s, lambda = %g, constraint = "%s")', names, lambda, shapes)[seq_along(names)]
  formula <- paste("y ~ z +", paste(terms, collapse = " + "))
  coef <- suppressWarnings(rqss(as.formula(formula), tau, d, weights = w))$coef
  residuals <- d$y - coef[1] - coef[2] * d$z
  used <- 2
  penalty <- 0
  for (k in seq_along(names)) {
    knots <- sort(unique(d[[names[k]]]))
    heights <- c(0, coef[used + seq_along(knots[-1])])
    used <- used + length(knots) - 1
    residuals <- residuals - heights[match(d[[names[k]]], knots)]
    penalty <- penalty + lambda[k] / 2 * sum(abs(diff(diff(heights) / diff(knots))))
  }
  objective <- sum(d$w * residuals * (tau - (residuals < 0))) + penalty
  list(formula = formula, tau = tau, data = as.list(d), objective = objective)
}

count <- if (length(given)) as.integer(given[1]) else 27
cases <- lapply(seq_len(count), function(seed) tryCatch(one(seed), error = function(e) NULL))
file <- if (length(given) > 1) given[2] else "smooth.json"
jsonlite::write_json(Filter(length, cases), file, digits = NA, auto_unbox = TRUE)
