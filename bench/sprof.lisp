;;; The subject's work for sb-sprof, which samples only Lisp threads.
;;; Usage: sbcl --script sprof.lisp signals DEPTH | sleepers COUNT SECONDS
(require :sb-sprof)

(defmacro call-c (name &rest arguments)
  `(sb-alien:alien-funcall
    (sb-alien:extern-alien ,name (function sb-alien:int ,@(mapcar (constantly 'sb-alien:long)
                                                                  arguments)))
    ,@arguments))

(defun nanoseconds (clock)
  (multiple-value-bind (seconds rest) (sb-unix::clock-gettime clock)
    (+ (* seconds 1000000000) rest)))

(defun at-depth (depth leaf)
  (if (plusp depth) (+ 0 (the fixnum (at-depth (1- depth) leaf))) (funcall leaf)))

(defun time-signals ()
  (let ((began (nanoseconds 1)))
    (dotimes (i 2000)
      (call-c "raise" sb-unix:sigprof))
    (- (nanoseconds 1) began)))

(defun time-empty-handler ()
  (sb-alien:with-alien ((saved (array char 256)))
    (let ((address (sb-sys:sap-int (sb-alien:alien-sap saved))))
      (call-c "sigaction" sb-unix:sigprof 0 address)
      (call-c "signal" sb-unix:sigprof (sb-sys:find-dynamic-foreign-symbol-address "labs"))
      (prog1 (time-signals) (call-c "sigaction" sb-unix:sigprof address 0)))))

(defun signals (depth)
  (let ((sampled '()) (empty '()))
    (sb-sprof:start-profiling :max-samples 1000000 :sample-interval 10)
    (dotimes (round 9)
      (push (at-depth (- depth 5) #'time-signals) sampled)
      (push (time-empty-handler) empty))
    (sb-sprof:stop-profiling)
    (format t "handler=~,1F~%" (/ (- (reduce #'min sampled) (reduce #'min empty)) 2000.0))))

(defun count-interruptions (end)
  (loop for left = (- end (nanoseconds 1))
        while (plusp left)
        count (minusp (call-c "poll" 0 0 (ceiling left 1000000)))))

(defun sleepers (count seconds)
  (let* ((began (nanoseconds 1))
         (end (+ began (* seconds 1000000000)))
         (threads (loop repeat count
                        collect (sb-thread:make-thread #'count-interruptions :arguments end)))
         (others (- (nanoseconds 2) (nanoseconds 3))))
    (sb-sprof:start-profiling :mode :time :max-samples 10000000 :sample-interval 0.01)
    (loop while (< (nanoseconds 1) end))
    (setf others (- (nanoseconds 2) (nanoseconds 3) others))
    (sb-sprof:stop-profiling)
    (format t "others=~D elapsed=~D interruptions=~D~%"
            others (- end began) (reduce #'+ (mapcar #'sb-thread:join-thread threads)))))

(destructuring-bind (work &rest numbers) (rest sb-ext:*posix-argv*)
  (apply (if (string= work "signals") #'signals #'sleepers) (mapcar #'parse-integer numbers)))
(finish-output)
(sb-ext:exit :code 0 :abort t)
