# Stops at the probes of clsan's layer, which is loaded with the first OpenCL call. It needs no Python.

define clsan-select-frame
  set $clsan_address = (unsigned long) $_probe_arg0
  set $clsan_inlined = (unsigned long) $_probe_arg1
  if $clsan_address != 0
    while (unsigned long) $pc != $clsan_address
      up-silently
    end
    up-silently $clsan_inlined
  end
end

define clsan-note-listener
  set $clsan_thread = $_thread
  set $clsan_question = (unsigned long *) $_probe_arg0
end

define clsan-ask
  if $_isvoid($clsan_thread)
    echo clsan: the program has made no OpenCL call yet\n
  else
    if $clsan_handle == 0
      echo clsan: the handle is NULL\n
    else
      set var *$clsan_question = $clsan_handle
      with scheduler-locking on -- thread apply $clsan_thread -q continue
      # If the program stopped before the thread had left the last answer's breakpoint, it has only hit that again.
      if *$clsan_question != 0
        with scheduler-locking on -- thread apply $clsan_thread -q continue
      end
    end
  end
end

define clsan-story
  if $argc != 1
    help clsan-story
  else
    set $clsan_value = $arg0
    with language c -- set $clsan_handle = (unsigned long) $clsan_value
    with language c -- clsan-ask
  end
end
document clsan-story
Tell where an OpenCL object was created, retained and released.
Usage: clsan-story HANDLE
HANDLE is an expression without spaces: a handle, or an address in SVM or USM.
end

with breakpoint pending on -- break -probe-stap clsan:stop
commands
  silent
  with language c -- clsan-select-frame
  frame
end

with breakpoint pending on -- break -probe-stap clsan:listening
commands
  silent
  with language c -- clsan-note-listener
  continue
end

with breakpoint pending on -- break -probe-stap clsan:answered
commands
  silent
end

echo clsan: these three breakpoints wait for the layer, which the first OpenCL call loads\n
