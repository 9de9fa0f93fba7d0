"""The quickstart from start to exit, in a new results folder and then again. Memory is summed over its processes."""

from watching import in_new_folder, watch

if __name__ == "__main__":
    with in_new_folder():
        for label in ("first run", "second run"):
            seconds, memory = watch("-m", "swathbench", "run", "quickstart", with_children=True)
            print(f"{label:10} {seconds:5.1f} s, {max(memory):,.0f} MiB")
