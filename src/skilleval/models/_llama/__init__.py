"""llama.cpp in a process of its own, where its noise, crashes and downloads are easy to contain."""
