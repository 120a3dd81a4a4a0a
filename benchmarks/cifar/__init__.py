"""The table of Shirgure 2023 on CIFAR-10, with every unlearning method beside it."""
