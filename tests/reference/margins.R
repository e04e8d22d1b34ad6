# Records marginaleffects' answers on the simulated rows of margins.csv. From the project's root:
#   Rscript tests/reference/margins.R
suppressMessages({
  library(quantreg)
  library(marginaleffects)
  library(splines)
})
data <- read.csv("tests/reference/margins.csv", stringsAsFactors = TRUE)
# On an rq fit, marginaleffects makes poly(), ns() and bs() afresh from the shifted rows, and finds
# no effect. So R is given the same curves with their knots written out, as `fixed`.
knots <- function(at) {
  sprintf("knots = %s, Boundary.knots = %s", deparse(unname(quantile(data$x, at))), deparse(range(data$x)))
}
cases <- list(
  list(formula = "y ~ x + I(x^2) + z", variable = "x"),
  list(formula = "y ~ log(x) * z + g", variable = "x"),
  list(formula = "y ~ poly(x, 3) + z", fixed = "y ~ poly(x, 3, raw = TRUE) + z", variable = "x"),
  list(formula = "y ~ ns(x, df = 3) * b", fixed = sprintf("y ~ ns(x, %s) * b", knots(1:2 / 3)), variable = "x", by = "g"),
  list(formula = "y ~ bs(x, df = 4) + x:z", fixed = sprintf("y ~ bs(x, %s) + x:z", knots(0.5)), variable = "x", at = list(z = c(-1, 1))),
  list(formula = "y ~ x * g + z", variable = "g"),
  list(formula = "y ~ x * g + z", variable = "g", at = list(x = c(2, 8))),
  list(formula = "y ~ x * g + z", variable = "x", at = list(g = c("a", "c"))),
  list(formula = "y ~ factor(k) * z + x", variable = "k", by = "b"),
  list(formula = "y ~ b * sqrt(x)", variable = "b"),
  list(formula = "y ~ sqrt(x) * g", variable = "x", weights = "w"),
  list(formula = "y ~ x + I(x^2) + x:z", variable = "x", values = c(2, 5))
)
record <- function(case) {
  w <- if (is.null(case$weights)) NULL else data$w
  fit <- eval(bquote(rq(.(as.formula(c(case$fixed, case$formula)[1])), tau = 0.6, data = data, weights = .(if (!is.null(w)) quote(w)))))
  arguments <- list(
    fit, variables = case$variable, newdata = data,
    numderiv = list("fdcenter", eps = 1),  # Effects are linear in the coefficients, so this is exact.
    vcov = summary(fit, se = "nid", covariance = TRUE)$cov, wts = if (is.null(w)) FALSE else w
  )
  if (!is.null(case$at)) {
    arguments$newdata <- do.call(datagrid, c(case$at, list(newdata = data, grid_type = "counterfactual")))
  }
  groups <- c(names(case$at), case$by)
  if (length(groups)) arguments$by <- groups
  if (!is.null(case$values)) arguments$variables <- setNames(list(case$values), case$variable)
  found <- as.data.frame(do.call(if (is.null(case$values)) avg_slopes else avg_comparisons, arguments))
  found <- found[do.call(order, found[c("contrast", groups)]), ]
  c(case, list(estimate = I(found$estimate), std_error = I(found$std.error)))
}
fit <- rq(y ~ x + I(x^2) + z, tau = 0.6, data = data)
V <- summary(fit, se = "nid", covariance = TRUE)$cov
functions <- hypotheses(fit, c("b2 / b4 = 0", "exp(b2) - sqrt(b4) * b3^2 = 0"), vcov = V, numderiv = "richardson")
dimnames(V) <- rep(list(names(coef(fit))), 2)
joint <- hypotheses(fit, joint = c("I(x^2)", "z"), hypothesis = c(0, 1), vcov = V)
jsonlite::write_json(
  list(
    version = as.character(packageVersion("marginaleffects")), margins = lapply(cases, record),
    functions = list(estimate = functions$estimate, std_error = functions$std.error),
    joint = list(statistic = joint$statistic, p_value = joint$p.value)
  ),
  "tests/reference/margins.json", digits = 12, auto_unbox = TRUE, pretty = TRUE
)
