require "sidekiq"

class Record
  include Sidekiq::Worker

  def perform(number)
    File.write("#{ENV["DONE_FILE"]}.#{number}", "")
    sleep 0.01 until File.exist?(File.join(File.dirname(ENV["DONE_FILE"]), "gate"))
    File.write(ENV["DONE_FILE"], "#{number}\n", mode: "a")
  end
end

(ARGV[0].to_i...ARGV[1].to_i).each { |number| Record.perform_async(number) } if $PROGRAM_NAME == __FILE__
