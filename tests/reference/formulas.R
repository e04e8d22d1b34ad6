# Records R's model matrix for each line of formulas.txt, on the fit's rows and on new ones.
# Run from this folder, in an English locale: LC_ALL=en_US.UTF-8 Rscript formulas.R
library(splines)
stopifnot(identical(sort(c("B", "a", "A")), c("a", "A", "B")))

set.seed(5)
n <- 22
data <- data.frame(
  y = round(rnorm(n, 10), 2),
  x = round(rnorm(n), 2),
  z = round(runif(n, 0.5, 5), 2),
  k = rep_len(c(2L, 4L, 1L, 3L, 2L), n),
  g = rep_len(c("west", "north", "south"), n),
  h = rep_len(c("yes", "yes", "no", "no"), n),
  l = rep_len(c(TRUE, FALSE, FALSE, TRUE, TRUE), n),
  gap = replace(round(rnorm(n), 1), c(3, 8, 21), NA),
  gaps = rep_len(c("p", "q", "only beside a gap", NA, "p", "r", "q", "p", "r"), n),
  text = rep_len(c("b", "B", "a", "A", "é", "_z"), n),
  size = factor(rep_len(c("large", "small", "small", "medium"), n),
                c("small", "unused", "medium", "large")),
  day = as.Date("2020-01-01") + sample(40, n),
  Air.Flow = sample(50:80, n),
  `net income` = sample(99, n),
  `home state` = rep_len(c("New York", "Ohio"), n),
  C = sample(9, n, TRUE), I = sample(9, n, TRUE),
  check.names = FALSE
)
data$gaps[c(12, 21)] <- "q"
data$x[19:20] <- c(-4, 3.5)  # beyond the fit's range
fitted_rows <- data[1:18, ]
new_rows <- data[19:22, ]

arrays <- function(terms, frame, contrasts = NULL) {
  X <- model.matrix(terms, frame, contrasts)
  list(terms = I(colnames(X)), X = unname(X[, , drop = FALSE]), offset = model.offset(frame))
}

record <- function(text) {
  frame <- model.frame(as.formula(text), fitted_rows, drop.unused.levels = TRUE)
  right <- delete.response(terms(frame))
  new <- tryCatch(
    arrays(right, model.frame(right, new_rows, na.action = na.pass,
                              xlev = .getXlevels(terms(frame), frame)),
           attr(model.matrix(terms(frame), frame), "contrasts")),
    error = function(e) NULL
  )
  c(list(formula = text, rows = as.integer(rownames(frame)) - 1L,
         y = as.numeric(model.response(frame))),
    arrays(terms(frame), frame), list(new_X = new$X, new_offset = new$offset))
}

json <- function(x) jsonlite::toJSON(x, digits = I(13), auto_unbox = TRUE, na = "null", null = "null")
words <- c("b", "B", "a", "A", "ab", "Ab", "aB", "a b", "a-b", "a_b", "a.b", "a1", "a10", "a2", "Z",
           "é", "e", "E", "è", "ez", "Éa", "ö", "ø", "oz", "ß", "ss", "st", "10", "9", "-1", "<5",
           ">5", "5-10", "5+", "$5", "(a)", "[a]", "", " a", "New York", "Newark", "ñ", "nz", "я", "Ω")
cases <- suppressWarnings(lapply(readLines("formulas.txt"), record))
writeLines(c(
  paste0('{"data":', json(as.list(data)), ","),
  paste0('"sizes":', json(levels(data$size)), ","),
  paste0('"sorted":', json(levels(factor(words))), ","),
  '"cases":[', paste(sapply(cases, json), collapse = ",\n"), "]}"
), "formulas.json")
