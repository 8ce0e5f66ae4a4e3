;;;; Counts the calls of chosen functions, by wrapping them while the profiler runs.

(in-package #:runtime-prof)

(defstruct (counter (:constructor make-counter (name id original)) (:copier nil) (:predicate nil))
  (name nil :read-only t)
  (id 0 :type name-id :read-only t)
  (original #'identity :type function :read-only t)
  (wrapper nil :type (or null function))
  ;; An atomic increment costs several calls' time, so the thread that began the run
  ;; has a count of its own.
  (owner sb-thread:*current-thread* :type sb-thread:thread :read-only t)
  (own-calls 0 :type sb-ext:word)
  (other-calls 0 :type sb-ext:word)
  (reported 0 :type sb-ext:word))

(declaim (type list *counted-names* *counters*))
(defglobal *counted-names* '())
(defglobal *counters* '())

(declaim (ftype (function (string) (values list &optional)) function-names-in))
(defun function-names-in (package-name)
  (let ((package (or (find-package package-name)
                     (fail "runtime-prof: there is no package ~S to count calls in" package-name))))
    (loop for symbol being the present-symbols of package
          when (eq (symbol-package symbol) package)
            collect symbol and collect `(setf ,symbol))))

(declaim (ftype (function (&rest t) (values &optional)) profile-call-counts))
(defun profile-call-counts (&rest names)
  "Counts the calls of the named functions in later runs. A string stands for all
functions, and SETF functions, of the symbols whose home is that package."
  (dolist (name names (values))
    (unless (or (stringp name) (sb-int:legal-fun-name-p name))
      (fail "runtime-prof: ~S names neither a function nor a package" name))
    (setf *counted-names*
          (union (if (stringp name) (function-names-in name) (list name)) *counted-names*
                 :test #'equal))))

(declaim (ftype (function (t) (values boolean &optional)) countable-p))
(defun countable-p (name)
  (and (fboundp name)
       (not (and (symbolp name) (or (macro-function name) (special-operator-p name))))))

(defmacro counting-lambda ((counter &rest parameters) function)
  `(sb-int:named-lambda "[call counting]" (,@parameters &rest arguments)
     (declare (optimize (speed 3) (safety 0) (debug 0))
              (sb-ext:muffle-conditions sb-ext:compiler-note))
     (if (eq sb-thread:*current-thread* (counter-owner ,counter))
         (incf (counter-own-calls ,counter))
         (sb-ext:atomic-incf (counter-other-calls ,counter)))
     (apply (the function ,function) arguments)))

(declaim (ftype (function (counter) (values &optional)) wrap unwrap))
(defun wrap (counter)
  "A generic function must stay one, so it is encapsulated, which is slower."
  (let ((name (counter-name counter))
        (original (counter-original counter)))
    (if (typep original 'generic-function)
        (sb-int:encapsulate name 'counter (counting-lambda (counter function) function))
        (sb-ext:without-package-locks
          (setf (fdefinition name)
                (setf (counter-wrapper counter) (counting-lambda (counter) original))))))
  (values))

(defun unwrap (counter)
  "A function that was redefined meanwhile keeps its new definition."
  (let ((name (counter-name counter)))
    (cond ((not (countable-p name)))
          ((null (counter-wrapper counter))
           (sb-int:unencapsulate name 'counter))
          ((eq (fdefinition name) (counter-wrapper counter))
           (sb-ext:without-package-locks
             (setf (fdefinition name) (counter-original counter))))))
  (values))

(declaim (ftype (function () (values &optional))
                start-counting report-calls stop-counting unprofile-call-counts))
(defun start-counting ()
  (unless *counters*
    (dolist (name (remove-if-not #'countable-p *counted-names*))
      (let* ((function (fdefinition name))
             (code (sb-kernel:fun-code-header (sb-kernel:%fun-fun function))))
        (push (make-counter name (intern-name name code) function) *counters*)
        (wrap (first *counters*)))))
  (values))

(defun report-calls ()
  "Hands the library the calls since the last time. Any thread may do it."
  (dolist (counter *counters* (values))
    (let* ((before (counter-reported counter))
           (calls (+ (counter-own-calls counter) (counter-other-calls counter))))
      (when (and (> calls before) (= before (sb-ext:cas (counter-reported counter) before calls)))
        (call-c "prof_count_calls" void ((unsigned 32) (counter-id counter))
                ((unsigned 64) (- calls before)))))))

(defun stop-counting ()
  (report-calls)
  (mapc #'unwrap (shiftf *counters* '()))
  (values))

(defun unprofile-call-counts ()
  "Stops counting the calls of all functions."
  (setf *counted-names* '())
  (stop-counting))
