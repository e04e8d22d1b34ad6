# Times rq.fit.sfn on a ready sparse matrix. panels.py writes the files, and reads the output.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(quantreg))
options(warn = -1)
read <- function(name, what) {
  path <- file.path(arguments[1], name)
  readBin(path, what, file.size(path) / if (what == "double") 8 else 4)
}
y <- read("y", "double")
columns <- read("indices", "integer") + 1L
X <- new("matrix.csr", ra = read("data", "double"), ja = columns,
         ia = read("indptr", "integer") + 1L, dimension = c(length(y), max(columns)))
tau <- as.numeric(arguments[2])
fit <- function(control) rq.fit.sfn(X, y, tau, control = control)
# With two large factors the default work arrays are too small.
control <- list()
times <- numeric()
while (!length(times) || (sum(times) < 2 && length(times) < 20)) {
  start <- Sys.time()
  found <- tryCatch(fit(control), error = function(e) NULL)
  if (is.null(found) || found$ierr %in% 1:16) {
    stopifnot(!length(control))
    control <- list(tmpmax = 2e6, nnzlmax = 2e7, nsubmax = 2e7)
  } else times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
residuals <- y - as.vector(X %*% found$coefficients)
cat(sprintf("%.17g", c(min(times), sum(residuals * (tau - (residuals < 0))))), "\n")
