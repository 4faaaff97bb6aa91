"""What Ollama, llama.cpp and vLLM tell of themselves."""
