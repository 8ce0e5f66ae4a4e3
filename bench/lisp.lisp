;;;; The workloads of lisp.py, timed in turn with a profiler off and on.

(defvar *sink* nil)

(defun fibonacci (n)
  (if (< n 2) n (+ (fibonacci (- n 1)) (fibonacci (- n 2)))))

(defun calls ()
  (fibonacci 31))

(defun conses ()
  (let ((table (make-hash-table :test 'equal)))
    (dotimes (i 20000)
      (push (make-list 100) (gethash (princ-to-string (mod i 5000)) table)))
    (setf *sink* table)))

(defun deep (&optional (depth 200))
  (if (zerop depth) (calls) (1+ (deep (1- depth)))))

(defun process-time ()
  "Nanoseconds of CPU time in all threads, the profiler's too. Each thread's own clock is read,
since sb-sprof's timer makes the clock of the process advance only on the kernel's tick."
  (loop for path in (directory "/proc/self/task/*/" :resolve-symlinks nil)
        for id = (parse-integer (first (last (pathname-directory path))))
        sum (with-alien ((time (array long 2)))
              (if (zerop (alien-funcall (extern-alien "clock_gettime" (function int int (* t)))
                                        (logior (ash (lognot id) 3) 6) (addr time)))
                  (+ (* (deref time 0) 1000000000) (deref time 1))
                  0))))

(defun cost (workload turns)
  (gc :full t)
  (let ((start (process-time)))
    (dotimes (i turns) (funcall workload))
    (- (process-time) start)))

(defun compare (package workload seconds &rest options)
  "Prints pairs of costs, without and with the profiler of PACKAGE, for so many SECONDS."
  (let ((turns (ceiling 100000000 (cost workload 1)))
        (end (+ (get-internal-real-time) (* seconds internal-time-units-per-second))))
    (flet ((profiled ()
             (apply (find-symbol "START-PROFILING" package) options)
             (prog1 (cost workload turns)
               (funcall (find-symbol "RESET" package)))))
      (loop for profiled-first = nil then (not profiled-first)
            do (let* ((early (and profiled-first (profiled)))
                      (plain (cost workload turns)))
                 (format t "pair ~D ~D~%" plain (or early (profiled))))
            while (< (get-internal-real-time) end)))))
