# Writes the kinds.* files. Run it in this folder, with the haven package installed.
kinds <- tibble::tibble(
  x = c(1.5, NA, 3),
  n = c(1L, NA, 3L),
  ok = c(TRUE, NA, FALSE),
  town = c("Zürich", NA, "007"),
  size = factor(c("small", NA, "large"), c("small", "large")),
  rank = ordered(c("low", "high", NA), c("low", "high")),
  day = as.Date(c("1965-12-25", NA, "2024-02-29")),
  moment = as.POSIXct(c("2024-01-01 12:00", NA, "2024-07-01 12:00"), tz = "Europe/Berlin"),
  grade = haven::labelled_spss(c(8, 99, 16), c(primary = 8, degree = 16, refused = 99), 99),
  scaled = scale(c(1, 2, 3)),
  named = c(a = 1, b = 2, c = 3),
  both = cbind(1:3, 4:6),
  items = list(1, 1:2, "a")
)
saveRDS(kinds, "kinds.rds")
other <- data.frame(z = 1:2, row.names = c("a", "b"))
twice <- function(x) 2 * x
save(other, kinds, twice, file = "kinds.RData", compress = "xz")
haven::write_sav(kinds[c("x", "town", "day", "grade")], "kinds.sav")
haven::write_xpt(kinds[c("x", "town", "day")], "kinds.xpt")
suppressWarnings(haven::write_sas(kinds[c("x", "town", "day")], "kinds.sas7bdat"))
