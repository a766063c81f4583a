# Records R's results on generated_loans.csv. In this folder: Rscript generated_loans.R
#
# The rows are invented, by the demo's generator. None has a missing value, which rpart would send
# down surrogate splits, and every feature has under 255 values, so binning changes nothing.
suppressMessages({
  library(adabag)
  library(randomForest)
})

loans <- read.csv("generated_loans.csv", stringsAsFactors = TRUE)
is_training <- loans$training == 1
loans$training <- NULL
training <- loans[is_training, ]
held_out <- loans[!is_training, ]

boosted_stumps <- function(coefficient) {
  stump <- rpart.control(maxdepth = 1, cp = -1, minsplit = 2, minbucket = 1, xval = 0)
  model <- boosting(outcome ~ ., training, boos = FALSE, mfinal = 20, coeflearn = coefficient,
                    control = stump)
  predicted <- predict(model, held_out)
  list(
    variables = sapply(model$trees, function(tree) as.character(tree$frame$var[1])),
    tree_weights = model$weights,
    held_out_prob_bad = predicted$prob[, 1],
    held_out_margins = margins(predicted, held_out)$margins,
    held_out_error_by_trees = errorevol(model, held_out)$error,
    importance = as.list(model$importance)
  )
}

pruned_tree <- function(cp) {
  tree <- rpart(outcome ~ ., training, cp = cp, minsplit = 20, minbucket = 7, xval = 0)
  list(
    variables = I(setdiff(as.character(tree$frame$var), "<leaf>")),
    training_prob_bad = unname(predict(tree, training)[, "bad"]),
    held_out_prob_bad = unname(predict(tree, held_out)[, "bad"])
  )
}

forests <- lapply(1:30, function(seed) {
  set.seed(seed)
  randomForest(outcome ~ ., loans, importance = TRUE)
})
errors <- sapply(forests, function(forest) forest$err.rate[forest$ntree, "OOB"])
increases <- sapply(forests, function(forest) importance(forest, type = 1, scale = FALSE)[, 1])

packages <- c("adabag", "rpart", "randomForest")
results <- list(
  versions = c(R = R.version.string, sapply(packages, function(p) list(format(packageVersion(p))))),
  adabag = list(breiman = boosted_stumps("Breiman"), freund = boosted_stumps("Freund")),
  rpart = list("0.01" = pruned_tree(0.01), "0.03" = pruned_tree(0.03)),
  randomForest_all_rows = list(
    oob_error_mean = mean(errors),
    oob_error_sd = sd(errors),
    permutation_importance_unscaled = list(
      mean = as.list(rowMeans(increases)),
      sd = as.list(apply(increases, 1, sd))
    )
  )
)
jsonlite::write_json(results, "generated_loans.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
