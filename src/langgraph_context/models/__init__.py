"""What is known about models: windows, prices, tokenizers, clients, usage and failures."""
