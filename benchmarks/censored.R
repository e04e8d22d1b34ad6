# Times one call of quantreg for benchmarks/censored.py: Rscript censored.R TASKS.json
# Each task has a call on the frame d and its data. Prints each one's CPU seconds and value.
suppressMessages({ library(quantreg); library(survival); library(jsonlite) })
options(warn = -1)
results <- lapply(read_json(commandArgs(TRUE), simplifyVector = TRUE, simplifyDataFrame = FALSE), function(task) {
  d <- as.data.frame(task$data)
  call <- str2lang(task$call)
  seconds <- numeric()
  while (length(seconds) < task$runs) {
    seconds <- c(seconds, system.time(capture.output(value <- try(eval(call), silent = TRUE)), FALSE)[[1]])
  }
  list(seconds = min(seconds), value = if (is.numeric(value)) unname(value))
})
cat(toJSON(results, digits = I(17), auto_unbox = TRUE, null = "null", na = "null"))
