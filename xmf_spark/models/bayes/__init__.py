"""The default model: ratings as ordered levels, fitted by Gibbs sampling."""
