# Fits a request from lpquant with quantreg. r_exchange.py describes the two files.
# Nothing in a request is parsed as R. A formula can call only the functions listed here.

ALLOWED <- list(
  base = c(
    "~", "(", "+", "-", "*", "/", "^", "%%", "%/%", ":", "%in%", "==", "!=", "<", "<=", ">", ">=",
    "&", "|", "!", "I", "c", "seq", "log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs",
    "sign", "floor", "ceiling", "trunc", "round", "sin", "cos", "tan", "asin", "acos", "atan",
    "sinh", "cosh", "tanh", "asinh", "ifelse", "pmin", "pmax", "is.na", "mean", "min", "max",
    "range", "sum", "as.numeric", "as.double", "as.integer", "as.logical", "as.character",
    "as.Date", "factor", "as.factor", "ordered", "as.ordered", "interaction", "cut", "scale",
    "cbind"
  ),
  stats = c("median", "sd", "var", "quantile", "relevel", "poly", "polym", "offset"),
  splines = c("bs", "ns")
)

tryCatch(invisible(loadNamespace("quantreg")), error = function(problem) {
  message("quantreg: ", conditionMessage(problem))
  quit(save = "no", status = 3)
})
# A profile may have changed these.
options(contrasts = c("contr.treatment", "contr.poly"), OutDec = ".", scipen = 0)
options(warn = -1, showErrorCalls = FALSE)
folder <- commandArgs(trailingOnly = TRUE)[1]

# The request

input <- file(file.path(folder, "request"), "rb")
read_doubles <- function(size) readBin(input, "double", size, endian = "little")
read_numbers <- function() read_doubles(read_doubles(1))
read_texts <- function() {
  texts <- vapply(read_numbers(), function(size) rawToChar(readBin(input, "raw", size)), "")
  Encoding(texts) <- "UTF-8"
  texts
}
read_column <- function(position) {
  texts <- read_texts()
  values <- read_numbers()
  values[is.na(values)] <- NA
  switch(texts[1],
    number = values,
    logical = as.logical(values),
    date = structure(values, class = "Date"),
    matrix = matrix(values, ncol = length(texts) - 1),
    text = texts[-1][values],
    factor = structure(as.integer(values), levels = texts[-1], class = "factor")
  )
}

settings <- setNames(as.list(read_texts()), c("method", "se"))
taus <- read_numbers()
sent <- list(X = read_numbers(), y = read_numbers(), w = read_numbers())
dim(sent$X) <- c(length(sent$y), length(sent$X) / length(sent$y))
term_names <- read_texts()
weights <- read_numbers()
sizes <- read_numbers()
data <- setNames(lapply(seq_len(sizes[2]), read_column), sprintf("v%d", seq_len(sizes[2])))
sent_levels <- lapply(seq_len(sizes[3]), function(position) read_texts())
steps <- list(number = read_numbers(), kind = read_texts(), text = read_texts())
steps$keyword <- read_texts()
close(input)

# R's own model matrix

assemble_formula <- function() {
  stack <- list()
  for (k in seq_along(steps$kind)) {
    number <- steps$number[k]
    text <- steps$text[k]
    value <- switch(steps$kind[k],
      column = as.name(names(data)[number]),
      number = if (is.na(number)) NA else number,
      logical = number != 0,
      text = text,
      call = if (text %in% unlist(ALLOWED)) {
        arguments <- tail(stack, number)
        stack <- head(stack, length(stack) - number)
        if (!any(nzchar(names(arguments)))) arguments <- unname(arguments)
        as.call(c(as.name(text), arguments))
      }
    )
    if (is.null(value)) stop(text, " cannot be passed to R")
    stack <- c(stack, setNames(list(value), steps$keyword[k]))
  }
  # model.frame and range look these two up in the formula's scope.
  scope <- list2env(list(list = list, range.default = range.default), parent = emptyenv())
  for (package in names(ALLOWED)) {
    for (name in ALLOWED[[package]]) scope[[name]] <- getExportedValue(package, name)
  }
  structure(stack[[1]], class = "formula", .Environment = scope)
}

in_sent_order <- function(variable) {
  same <- Filter(function(levels) setequal(levels, levels(variable)), sent_levels)
  if (length(same) && !list(levels(variable)) %in% same) factor(variable, same[[1]]) else variable
}

build <- function(arrange) {
  frame <- model.frame(assemble_formula(), data, na.action = na.pass)
  terms <- attr(frame, "terms")
  kept <- complete.cases(frame)
  # A row of weight zero is an absent row, which it is not to quantreg's standard errors.
  if (length(weights)) kept <- kept & !is.na(weights) & weights > 0
  frame <- frame[kept, , drop = FALSE]
  for (j in seq_along(frame)) {
    if (is.character(frame[[j]]) || is.factor(frame[[j]])) frame[[j]] <- arrange(factor(frame[[j]]))
  }
  attr(frame, "terms") <- terms
  offset <- model.offset(frame)
  y <- as.numeric(frame[[1]]) - if (is.null(offset)) 0 else as.numeric(offset)
  X <- model.matrix(terms, frame)
  list(X = matrix(X, nrow(X)), y = y, w = if (length(weights)) weights[kept] else weights)
}

# How a matrix differs from the one that was sent, or NULL.
difference <- function(own) {
  if (!identical(dim(own$X), dim(sent$X))) {
    return(sprintf("it has %d rows and %d columns", nrow(own$X), ncol(own$X)))
  }
  agree <- function(a, b) isTRUE(all(abs(a - b) <= 1e-9 * (abs(b) + median(abs(b[b != 0])))))
  if (!identical(own$y, sent$y) && !agree(own$y, sent$y)) return("the response has other values")
  for (j in seq_along(term_names)) {
    if (!agree(own$X[, j], sent$X[, j])) return(paste(term_names[j], "has other values"))
  }
}

choose_matrix <- function() {
  own <- build(identity)
  detail <- difference(own)
  if (is.null(detail)) return(c(own, whose = "own", detail = ""))
  own <- build(in_sent_order)
  if (is.null(difference(own))) return(c(own, whose = "relevelled", detail = ""))
  c(sent, whose = "differs", detail = detail)
}
design <- tryCatch(choose_matrix(), error = function(problem) {
  c(sent, whose = "failed", detail = conditionMessage(problem))
})

# The fits

X <- design$X
y <- design$y
w <- if (length(design$w)) design$w
coefficients <- std_errors <- matrix(NA_real_, ncol(X), length(taus))
se_failures <- character(length(taus))
for (k in seq_along(taus)) {
  fit <- quantreg::rq(y ~ X - 1, tau = taus[k], weights = w, method = settings$method)
  coefficients[, k] <- coef(fit)
  se_failures[k] <- tryCatch({
    std_errors[, k] <- coef(summary(fit, se = settings$se))[, 2]
    ""
  }, error = conditionMessage)
}

# The reply

output <- file(file.path(folder, "reply"), "wb")
write_numbers <- function(values) {
  writeBin(as.double(c(length(values), values)), output, endian = "little")
}
write_texts <- function(texts) {
  bytes <- lapply(enc2utf8(texts), charToRaw)
  write_numbers(lengths(bytes))
  writeBin(unlist(bytes), output)
}
version <- sprintf("R %s with quantreg %s", getRversion(), utils::packageVersion("quantreg"))
write_texts(c(version, design$whose, design$detail))
write_numbers(coefficients)
write_numbers(std_errors)
write_texts(se_failures)
close(output)
