# One fit for benchmarks/smooth.py: Rscript smooth.R FOLDER. Writes answer.json there.
folder <- commandArgs(TRUE)[1]
asked <- jsonlite::fromJSON(file.path(folder, "asked.json"))
data <- read.csv(file.path(folder, "data.csv"))
formula <- as.formula(asked$formula)
cpu <- function(run) sum(system.time(run)[c("user.self", "sys.self")])

if (asked$peer == "rqss") {
  suppressMessages(library(quantreg))
  # With two terms the default work arrays are too small.
  room <- if (grepl("+", asked$formula, fixed = TRUE)) 2e7
  control <- sfn.control(nnzlmax = room, tmpmax = room, nsubmax = room)
  fit <- function(rows, tau) suppressWarnings(rqss(formula, tau, rows, control = control))
  fit(data[1:100, ], 0.5)
  seconds <- min(replicate(asked$runs, cpu(for (tau in asked$tau) fit(data, tau))))
  answer <- list(seconds = seconds)
} else {
  suppressMessages(library(qgam))
  set.seed(1)
  answer <- list(seconds = 0, predicted = numeric(nrow(data)))
  for (fold in setdiff(data$fold, -1)) {
    held <- data$fold == fold
    answer$seconds <- answer$seconds + cpu(capture.output(
      fit <- suppressWarnings(qgam(formula, data[!held, ], asked$tau))
    ))
    answer$predicted[held] <- predict(fit, data[held, ])
  }
}
jsonlite::write_json(answer, file.path(folder, "answer.json"), digits = NA, auto_unbox = TRUE)
